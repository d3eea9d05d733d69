# Copy deploy/grafana to Grafana's provisioning folder, and set PROMETHEUS_URL in its environment.
apiVersion: 1

datasources:
  - name: Prometheus
    uid: riskwake-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 15s
