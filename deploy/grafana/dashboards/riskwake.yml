apiVersion: 1

providers:
  - name: riskwake
    folder: riskwake
    type: file
    options:
      # Put the JSON files of dashboards/ here.
      path: /var/lib/grafana/dashboards/riskwake
