"""Fits profiles from recorded runs, and measures them."""
