# Merge this into a Collector's configuration, to copy its traces and GenAI events to riskwake.
receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:14318"}

exporters:
  otlphttp/riskwake:
    endpoint: ${env:RISKWAKE_ENDPOINT}
    headers:
      authorization: Bearer ${env:RISKWAKE_INGEST_TOKEN}
    retry_on_failure:
      max_elapsed_time: 0 # a resend is harmless, so never give up

service:
  pipelines:
    # No sampling here: a run with spans missing is scored without them.
    traces/riskwake:
      receivers: [otlp]
      exporters: [otlphttp/riskwake]
    # Some instrumentations send message text, and evaluations, as log events.
    logs/riskwake:
      receivers: [otlp]
      exporters: [otlphttp/riskwake]
