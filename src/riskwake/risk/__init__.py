"""From a step's text and signals to its risk."""
