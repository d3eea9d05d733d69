"""The host inside the app's process."""
