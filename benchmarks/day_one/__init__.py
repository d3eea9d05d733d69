"""Risk and locating for an app with no profile, or few labels."""
