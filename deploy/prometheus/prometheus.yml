global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # The rules and dashboards expect this job's name. Add watching processes that have no server.
  - job_name: riskwake
    static_configs:
      - targets: ["127.0.0.1:4318"]
    # Where the server has tokens:
    # authorization:
    #   credentials_file: /run/secrets/riskwake_read_token
