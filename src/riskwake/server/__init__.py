"""`riskwake serve`: OTLP receivers, the REST API and the pages."""
