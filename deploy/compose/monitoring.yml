# Prometheus, Alertmanager and Grafana, for both forms. Ports are published on loopback only.
services:
  prometheus:
    image: prom/prometheus:v2.53.4
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [read_token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.27.0
    restart: unless-stopped
    volumes:
      - ../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it, as from openssl rand -hex 24}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      PROMETHEUS_URL: http://prometheus:9090
    volumes:
      - ../grafana:/etc/grafana/provisioning:ro
      - ../../dashboards:/var/lib/grafana/dashboards/riskwake:ro
      - grafana:/var/lib/grafana

secrets:
  read_token:
    environment: RISKWAKE_READ_TOKEN

volumes:
  prometheus:
  alertmanager:
  grafana:
