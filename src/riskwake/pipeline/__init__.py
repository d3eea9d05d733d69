"""What the server and a watching process share: intake, alerts, metrics and calibration."""
