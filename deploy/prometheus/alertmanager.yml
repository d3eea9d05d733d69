route:
  receiver: on-call
  group_by: [alertname, app]
  group_wait: 30s
  repeat_interval: 4h

inhibit_rules:
  - source_matchers: ['alertname = "RiskwakeDrift"']
    target_matchers: ['alertname = "RiskwakeCoverageLow"']
    equal: [app]

receivers:
  - name: on-call
    # Replace this with your pager or chat service.
    webhook_configs:
      - url: http://127.0.0.1:5001/
