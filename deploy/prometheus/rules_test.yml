# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
- name: attention fires on an increase or a first value, and not on an old one
  interval: 1m
  input_series:
  - {series: 'riskwake_attention_total{app="shop"}', values: 0x25 1x5}
  - {series: 'riskwake_attention_total{app="new"}', values: _x25 1x5}
  - {series: 'riskwake_attention_total{app="old"}', values: 1x30}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeNeedsAttention
    exp_alerts:
    - exp_labels: {app: shop, severity: critical}
      exp_annotations: {summary: Recovery in shop changed the world and could not put it right}
    - exp_labels: {app: new, severity: critical}
      exp_annotations: {summary: Recovery in new changed the world and could not put it right}
- name: failures fire at a high rate, and not when few or rare
  interval: 1m
  input_series:
  - {series: 'riskwake_failures_total{app="shop"}', values: 0+5x30}
  - {series: 'riskwake_failures_total{app="few"}', values: 0+0.1x30}
  - {series: 'riskwake_failures_total{app="rare"}', values: 0+1x30}
  - {series: 'riskwake_runs_total{app="shop"}', values: 0+10x30}
  - {series: 'riskwake_runs_total{app="few"}', values: 0+0.1x30}
  - {series: 'riskwake_runs_total{app="rare"}', values: 0+10x30}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeFailureRateHigh
    exp_alerts:
    - exp_labels: {app: shop, severity: critical}
      exp_annotations: {summary: 50% of the runs of shop fail}
- name: risky runs are news, unless the app's always are
  interval: 1m
  input_series:
  - {series: 'riskwake_run_risk_ratio_bucket{app="shop",le="0.7"}', values: 0+10x90 902+2x29}
  - {series: 'riskwake_run_risk_ratio_bucket{app="long",le="0.7"}', values: 0+2x120}
  - {series: 'riskwake_run_risk_ratio_bucket{app="calm",le="0.7"}', values: 0+9x120}
  - {series: 'riskwake_run_risk_ratio_count{app="shop"}', values: 0+10x120}
  - {series: 'riskwake_run_risk_ratio_count{app="long"}', values: 0+10x120}
  - {series: 'riskwake_run_risk_ratio_count{app="calm"}', values: 0+10x120}
  alert_rule_test:
  - eval_time: 120m
    alertname: RiskwakeRiskyRuns
    exp_alerts:
    - exp_labels: {app: shop, severity: warning}
      exp_annotations: {summary: 80% of the runs of shop end with a risk above 0.7}
- name: alarms at the profile's own rate are no alert
  interval: 1m
  input_series:
  - {series: 'riskwake_alarms_total{app="shop"}', values: 0+5x30}
  - {series: 'riskwake_alarms_total{app="calm"}', values: 0+1x30}
  - {series: 'riskwake_runs_total{app="shop"}', values: 0+10x30}
  - {series: 'riskwake_runs_total{app="calm"}', values: 0+10x30}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeAlarmRateHigh
    exp_alerts:
    - exp_labels: {app: shop, severity: warning}
      exp_annotations: {summary: 50% of the runs of shop raise the alarm}
- name: recovery
  interval: 1m
  input_series:
  - {series: 'riskwake_repairs_total{app="shop"}', values: 0+10x90}
  - {series: 'riskwake_rejected_repairs_total{app="shop"}', values: 0+9x90}
  - {series: 'riskwake_rejected_repairs_total{app="good"}', values: 0x90}
  - {series: 'riskwake_repairs_total{app="good"}', values: 0+10x90}
  - {series: 'riskwake_recoveries_total{app="shop"}', values: 0+20x90}
  - {series: 'riskwake_recoveries_total{app="good"}', values: 0+20x90}
  - {series: 'riskwake_repairs_total{app="late"}', values: 0x90}
  - {series: 'riskwake_recoveries_total{app="late"}', values: 0+20x90}
  - {series: 'riskwake_recovery_results_total{app="late",result="unchecked"}', values: 0+20x90}
  alert_rule_test:
  - eval_time: 90m
    alertname: RiskwakeRecoveryNotPaying
    exp_alerts:
    - exp_labels: {app: shop, severity: warning}
      exp_annotations: {summary: Only 5% of the rollbacks in shop end in a repair}
- name: drift must last
  interval: 1m
  input_series:
  - {series: 'riskwake_drift_p_value{app="shop"}', values: 0.001x40}
  - {series: 'riskwake_drift_p_value{app="blip"}', values: 0.5x30 0.001x10}
  alert_rule_test:
  - eval_time: 40m
    alertname: RiskwakeDrift
    exp_alerts:
    - exp_labels: {app: shop, severity: warning}
      exp_annotations: {summary: Failures of shop no longer look like those that its profile was calibrated on}
- name: coverage within chance is no alert
  interval: 1m
  input_series:
  - {series: 'riskwake_coverage_ratio{app="shop"}', values: 0.5x40}
  - {series: 'riskwake_coverage_ratio{app="chance"}', values: 0.72x40}
  - {series: 'riskwake_coverage_promised_ratio{app="shop"}', values: 0.8x40}
  - {series: 'riskwake_coverage_promised_ratio{app="chance"}', values: 0.8x40}
  - {series: 'riskwake_coverage_runs{app="shop"}', values: 25x40}
  - {series: 'riskwake_coverage_runs{app="chance"}', values: 25x40}
  alert_rule_test:
  - eval_time: 40m
    alertname: RiskwakeCoverageLow
    exp_alerts:
    - exp_labels: {app: shop, severity: warning}
      exp_annotations: {summary: Suspect sets of shop hold the labelled step in only 50% of failures}
- name: down
  interval: 1m
  input_series:
  - {series: 'up{job="riskwake",instance="a"}', values: '0x5'}
  - {series: 'up{job="riskwake",instance="b"}', values: 1x5}
  alert_rule_test:
  - eval_time: 5m
    alertname: RiskwakeDown
    exp_alerts:
    - exp_labels: {instance: a, severity: critical, job: riskwake}
      exp_annotations: {summary: riskwake at a cannot be scraped}
- name: a stopped container, which discovery has dropped
  interval: 1m
  input_series:
  - {series: 'up{job="riskwake",instance="a"}', values: 1x20 stale}
  alert_rule_test:
  - {eval_time: 20m, alertname: RiskwakeDown}
  - eval_time: 25m
    alertname: RiskwakeDown
    exp_alerts:
    - exp_labels: {severity: critical, job: riskwake}
      exp_annotations: {summary: No riskwake process is running}
- name: the last worker stops, where a receiver was only replaced
  interval: 1m
  input_series:
  - {series: 'up{job="riskwake",instance="old"}', values: 1x10 stale}
  - {series: 'up{job="riskwake",instance="new"}', values: _x8 1x30}
  - {series: 'up{job="riskwake",instance="w"}', values: 1x20 stale}
  - {series: 'riskwake_replica_info{role="receiver",instance="old"}', values: 1x10 stale}
  - {series: 'riskwake_replica_info{role="receiver",instance="new"}', values: _x8 1x30}
  - {series: 'riskwake_replica_info{role="worker",instance="w"}', values: 1x20 stale}
  alert_rule_test:
  - {eval_time: 15m, alertname: RiskwakeDown}
  - eval_time: 25m
    alertname: RiskwakeDown
    exp_alerts:
    - exp_labels: {severity: critical, role: worker}
      exp_annotations: {summary: No riskwake worker is running}
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "Fewer riskwake processes are running than usual: 1"}
- name: a refusal that is retried loses nothing
  interval: 1m
  input_series:
  - {series: 'riskwake_otlp_requests_total{instance="a",status="413"}', values: 0+1x20}
  - {series: 'riskwake_otlp_requests_total{instance="b",status="503"}', values: 0+1x20}
  - {series: 'riskwake_dropped_events_total{instance="c"}', values: _x13 40x7}
  - {series: 'riskwake_dropped_events_total{instance="d"}', values: 40x20}
  alert_rule_test:
  - eval_time: 20m
    alertname: RiskwakeLosingData
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations: {summary: riskwake at a drops events or refuses spans}
    - exp_labels: {instance: c, severity: warning}
      exp_annotations: {summary: riskwake at c drops events or refuses spans}
- name: one fault is no alert
  interval: 1m
  input_series:
  - {series: 'riskwake_faults_total{instance="a",component="store"}', values: 0+1x30}
  - {series: 'riskwake_faults_total{instance="b",component="store"}', values: 0x20 1x10}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeFaults
    exp_alerts:
    - exp_labels: {instance: a, severity: warning, component: store}
      exp_annotations: {summary: riskwake at a keeps failing in store}
- name: lag
  interval: 1m
  input_series:
  - {series: 'riskwake_lag_seconds_bucket{instance="a",le="30"}', values: '0x30'}
  - {series: 'riskwake_lag_seconds_bucket{instance="b",le="30"}', values: 0+1x30}
  - {series: 'riskwake_lag_seconds_bucket{instance="a",le="60"}', values: 0+1x30}
  - {series: 'riskwake_lag_seconds_bucket{instance="b",le="60"}', values: 0+1x30}
  - {series: 'riskwake_lag_seconds_bucket{instance="a",le="+Inf"}', values: 0+1x30}
  - {series: 'riskwake_lag_seconds_bucket{instance="b",le="+Inf"}', values: 0+1x30}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeLagging
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations: {summary: Spans take 57s to be stored at a}
- name: retries that succeed are no alert
  interval: 1m
  input_series:
  - {series: 'riskwake_alerts_total{instance="a",result="retried"}', values: 0+1x30}
  - {series: 'riskwake_alerts_total{instance="b",result="retried"}', values: 0+1x30}
  - {series: 'riskwake_alerts_total{instance="a",result="delivered"}', values: '0x30'}
  - {series: 'riskwake_alerts_total{instance="b",result="delivered"}', values: 0+1x30}
  alert_rule_test:
  - eval_time: 30m
    alertname: RiskwakeAlertsStuck
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations: {summary: No destination takes the alerts of riskwake at a}
- name: a store at its limit is no alert
  interval: 1m
  input_series:
  - {series: 'riskwake_store_bytes{instance="a"}', values: 150x40}
  - {series: 'riskwake_store_bytes{instance="b"}', values: 100x40}
  - {series: 'riskwake_store_limit_bytes{instance="a"}', values: 100x40}
  - {series: 'riskwake_store_limit_bytes{instance="b"}', values: 100x40}
  alert_rule_test:
  - eval_time: 40m
    alertname: RiskwakeStoreFull
    exp_alerts:
    - exp_labels: {instance: a, severity: warning}
      exp_annotations: {summary: The store of riskwake at a stays past its limit}
- name: replicas report one backlog and the same dead letters
  interval: 1m
  input_series:
  - {series: 'riskwake_backlog_age_seconds{instance="a"}', values: 0+60x10}
  - {series: 'riskwake_dead_letters{instance="a"}', values: 0 2x9}
  - {series: 'riskwake_dead_letters{instance="b"}', values: 0 2x9}
  alert_rule_test:
  - eval_time: 5m
    alertname: RiskwakeBacklog
    exp_alerts: []
  - eval_time: 10m
    alertname: RiskwakeBacklog
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Spans have waited 10m 0s for a worker}
  - eval_time: 10m
    alertname: RiskwakeDeadLetters
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: 2 entries could not be handled by any worker}
