# docs/alerts.md says what to do about each alert.
groups:
  - name: riskwake-apps
    rules:
      # `increase` misses a counter that is above zero when it is first scraped; `unless` finds it.
      - alert: RiskwakeNeedsAttention
        expr: |
          sum by (app) (
            increase(riskwake_attention_total[15m]) > 0
            or (riskwake_attention_total > 0 unless riskwake_attention_total offset 15m)
          )
        labels:
          severity: critical
        annotations:
          summary: "Recovery in {{ $labels.app }} changed the world and could not put it right"

      - alert: RiskwakeFailureRateHigh
        expr: |
          sum by (app) (increase(riskwake_failures_total[15m]))
            / sum by (app) (increase(riskwake_runs_total[15m])) > 0.25
          and sum by (app) (increase(riskwake_failures_total[15m])) >= 5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.app }} fail"

      # Without a profile, risk is only a score. An app whose runs looked risky yesterday is left out.
      - alert: RiskwakeRiskyRuns
        expr: |
          1 - sum by (app) (increase(riskwake_run_risk_ratio_bucket{le="0.7"}[15m]))
            / sum by (app) (increase(riskwake_run_risk_ratio_count[15m])) > 0.5
          and sum by (app) (increase(riskwake_run_risk_ratio_count[15m])) >= 5
          unless 1 - sum by (app) (increase(riskwake_run_risk_ratio_bucket{le="0.7"}[1d] offset 1h))
            / sum by (app) (increase(riskwake_run_risk_ratio_count[1d] offset 1h)) > 0.35
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.app }} end with a risk above 0.7"

      # By default a profile lets 10% of good runs raise the alarm.
      - alert: RiskwakeAlarmRateHigh
        expr: |
          sum by (app) (increase(riskwake_alarms_total[15m]))
            / sum by (app) (increase(riskwake_runs_total[15m])) > 0.4
          and sum by (app) (increase(riskwake_alarms_total[15m])) >= 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.app }} raise the alarm"

      # With no check, nothing tells whether a late repair worked.
      - alert: RiskwakeRecoveryNotPaying
        expr: |
          sum by (app) (
            increase(riskwake_repairs_total[1h]) - increase(riskwake_rejected_repairs_total[1h])
            or increase(riskwake_repairs_total[1h])
          ) / sum by (app) (increase(riskwake_recoveries_total[1h])) < 0.1
          and sum by (app) (increase(riskwake_recoveries_total[1h])) >= 20
          unless 2 * sum by (app) (increase(riskwake_recovery_results_total{result="unchecked"}[1h]))
            > sum by (app) (increase(riskwake_recoveries_total[1h]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the rollbacks in {{ $labels.app }} end in a repair"

      - alert: RiskwakeDrift
        expr: max by (app) (riskwake_drift_p_value) <= 0.01
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Failures of {{ $labels.app }} no longer look like those that its profile was calibrated on"

      # More than two standard errors below the promise.
      - alert: RiskwakeCoverageLow
        expr: |
          max by (app) (
            riskwake_coverage_ratio < riskwake_coverage_promised_ratio - 2 * sqrt(
              riskwake_coverage_promised_ratio * (1 - riskwake_coverage_promised_ratio)
                / riskwake_coverage_runs
            )
            and riskwake_coverage_runs >= 20
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Suspect sets of {{ $labels.app }} hold the labelled step in only {{ $value | humanizePercentage }} of failures"

  - name: riskwake-itself
    rules:
      - alert: RiskwakeDown
        expr: up{job="riskwake"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "riskwake at {{ $labels.instance }} cannot be scraped"

      # Discovery by DNS forgets a stopped container, whose `up` is then missing, and never 0.
      - alert: RiskwakeDown
        expr: |
          absent(up{job="riskwake"})
          or max by (role) (max_over_time(riskwake_replica_info[1d]))
            unless max by (role) (riskwake_replica_info)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'No riskwake {{ or $labels.role "process" }} is running'

      - alert: RiskwakeDown
        expr: |
          count(up{job="riskwake"}) < quantile_over_time(0.5, count(up{job="riskwake"})[2h:1m])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Fewer riskwake processes are running than usual: {{ $value }}"

      - alert: RiskwakeLosingData
        expr: |
          sum by (instance) (increase(riskwake_dropped_events_total[10m])) > 0
          or sum by (instance) (
            riskwake_dropped_events_total > 0 unless riskwake_dropped_events_total offset 10m
          )
          or sum by (instance) (increase(riskwake_spans_total{result="rejected"}[10m])) > 0
          or sum by (instance) (increase(riskwake_otlp_requests_total{status=~"4..|500"}[10m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "riskwake at {{ $labels.instance }} drops events or refuses spans"

      - alert: RiskwakeFaults
        expr: sum by (instance, component) (increase(riskwake_faults_total[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "riskwake at {{ $labels.instance }} keeps failing in {{ $labels.component }}"

      - alert: RiskwakeLagging
        expr: |
          histogram_quantile(0.9, sum by (instance, le) (rate(riskwake_lag_seconds_bucket[10m]))) > 30
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Spans take {{ $value | humanizeDuration }} to be stored at {{ $labels.instance }}"

      - alert: RiskwakeAlertsStuck
        expr: |
          sum by (instance) (increase(riskwake_alerts_total{result=~"retried|failed"}[30m])) > 0
          unless sum by (instance) (increase(riskwake_alerts_total{result="delivered"}[30m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No destination takes the alerts of riskwake at {{ $labels.instance }}"

      - alert: RiskwakeStoreFull
        expr: riskwake_store_bytes / riskwake_store_limit_bytes > 1.2
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The store of riskwake at {{ $labels.instance }} stays past its limit"

      - alert: RiskwakeBacklog
        expr: max(riskwake_backlog_age_seconds) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spans have waited {{ $value | humanizeDuration }} for a worker"

      - alert: RiskwakeDeadLetters
        expr: max(riskwake_dead_letters) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} entries could not be handled by any worker"
