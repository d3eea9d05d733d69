"""Names the steps of a failed run that hold its decisive error."""
