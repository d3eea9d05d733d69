"""What tracing tools export, as the spans that it was made from."""
