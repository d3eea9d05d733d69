global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: riskwake
    authorization:
      credentials_file: /run/secrets/read_token
    # Every replica, of either role, answers to this name.
    dns_sd_configs:
      - {names: [riskwake], type: A, port: 4318}
