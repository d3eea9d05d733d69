"""The run inspector. Pages are rendered here; one script keeps them live and takes keys."""
