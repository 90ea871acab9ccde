# promtool test rules monitoring/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica of two goes down
    interval: 1m
    input_series:
      - {series: 'up{job="verdictd", instance="a"}', values: 1x5 0x5}
      - {series: 'up{job="verdictd", instance="b"}', values: 1 0 1x10}
      - {series: 'up{job="other", instance="c"}', values: 0x12}
    alert_rule_test:
      - {alertname: VerdictdDown, eval_time: 5m}
      - alertname: VerdictdDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: verdictd, instance: a, severity: critical}
            exp_annotations: &down
              summary: A verdictd daemon does not answer, or none is being scraped.

  - name: nothing is scraped
    interval: 1m
    alert_rule_test:
      - alertname: VerdictdDown
        eval_time: 5m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}

  - name: faults of one replica, each after a quiet half hour
    interval: 1m
    input_series:
      - {series: 'verdictd_policy_valid{instance="a"}', values: 1x28 0 1 0x40}
      - {series: 'verdictd_database_up{instance="a"}', values: 1x26 0 0 1 1 0x40}
      - {series: 'verdictd_feed_refresh_interval_seconds{instance="a", feed="vice"}', values: 1000x70}
      - {series: 'verdictd_feed_age_seconds{instance="a", feed="vice"}', values: 0+60x70}
      - {series: 'verdictd_feed_age_seconds{instance="a", feed="local-file"}', values: 9999999x70}
      - {series: 'verdictd_worker_restarts_total{instance="a"}', values: 0x25 1x5 1+1x40}
      - {series: 'verdictd_refused_requests_total{instance="a", cause="overload"}', values: 0x25 9x10 9+9x40}
      - {series: 'verdictd_refused_requests_total{instance="a", cause="unreadable_url"}', values: 0+9x70}
      - {series: 'verdictd_feed_loaded{instance="a", feed="new"}', values: 1x26 0 0 1 1 0x40}
      - {series: 'verdictd_job_failures_total{instance="a", task="overrides"}', values: 0x50 1x20}
      - {series: 'verdictd_refused_requests_total{instance="a", cause="engine_fault"}', values: 0x55 1x15}
      - {series: 'verdictd_trimmed_log_rows_total{instance="a"}', values: 0x35 9x35}
      - {series: 'verdictd_failed_wipes_total{instance="a"}', values: 0x25 1x5 1+1x40}
    alert_rule_test:
      - {alertname: VerdictdPolicyRefused, eval_time: 30m}
      - {alertname: VerdictdFeedNeverLoaded, eval_time: 30m}
      - {alertname: VerdictdJobFailing, eval_time: 30m}
      - {alertname: VerdictdEngineFaults, eval_time: 30m}
      - {alertname: VerdictdLogFull, eval_time: 30m}
      - {alertname: VerdictdHistoryNotWiped, eval_time: 30m}
      - {alertname: VerdictdDatabaseDown, eval_time: 30m}
      - {alertname: VerdictdFeedStale, eval_time: 30m}
      - {alertname: VerdictdWorkersRestarting, eval_time: 30m}
      - {alertname: VerdictdOverloaded, eval_time: 30m}
      - alertname: VerdictdFeedNeverLoaded
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, feed: new, severity: warning}
            exp_annotations:
              summary: Feed new has never been downloaded, so it blocks nothing.
      - alertname: VerdictdJobFailing
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, task: overrides, severity: warning}
            exp_annotations:
              summary: The background job overrides has failed. See the daemon's log.
      - alertname: VerdictdEngineFaults
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, cause: engine_fault, severity: warning}
            exp_annotations:
              summary: Requests got no decision through a fault of verdictd's own. The log has the traceback.
      - alertname: VerdictdLogFull
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The log is full, and old rows go early. Raise --log-rows or lower --log-days.
      - alertname: VerdictdHistoryNotWiped
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Deleted history is still in the database's files. See the daemon's log.
      - alertname: VerdictdPolicyRefused
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The policy on disk is refused and the last good one is serving. Run `verdictd policy check`.
      - alertname: VerdictdDatabaseDown
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Decisions go on, but labels are refused and the quality figures stand still.
      - alertname: VerdictdFeedStale
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, feed: vice, severity: warning}
            exp_annotations: {summary: Feed vice has missed two refreshes.}
      - alertname: VerdictdWorkersRestarting
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: Workers keep dying. See the daemon's log.}
      - alertname: VerdictdOverloaded
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: a, cause: overload, severity: warning}
            exp_annotations: {summary: Requests are refused for want of capacity. Add workers or replicas.}

  - name: a forgotten monitor mode
    interval: 1m
    input_series:
      - {series: 'verdictd_policy_mode{job="verdictd", group="staff", mode="monitor"}', values: 1x1500}
      - {series: 'verdictd_policy_mode{job="verdictd", group="juniors", mode="monitor"}', values: 0x1500}
      - {series: 'verdictd_policy_mode{job="verdictd", group="juniors", mode="enforce"}', values: 1x1500}
    alert_rule_test:
      - {alertname: VerdictdNotEnforcing, eval_time: 23h}
      - alertname: VerdictdNotEnforcing
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: verdictd, group: staff, severity: warning}
            exp_annotations:
              summary: Group staff has been in monitor mode for a day, so nothing is blocked for it.

  - name: precision and drift alert once for two replicas, and reports never count as precision
    interval: 1m
    input_series:
      - series: verdictd_precision_upper{job="verdictd", instance="a", source="audit", level="block", window="7d", category="adult"}
        values: 0.97x60 0.85x120
      - series: verdictd_precision_upper{job="verdictd", instance="b", source="audit", level="block", window="7d", category="adult"}
        values: 0.97x60 0.85x120
      - series: verdictd_precision_upper{job="verdictd", instance="a", source="feedback", level="block", window="7d", category="any"}
        values: 0.2x180
      - {series: 'verdictd_drift_detected{job="verdictd", instance="a", signal="verdicts"}', values: 0x30 1x20 0x10 1x120}
      - {series: 'verdictd_drift_detected{job="verdictd", instance="b", signal="verdicts"}', values: 0x30 1x20 0x10 1x120}
    alert_rule_test:
      - {alertname: VerdictdPrecisionLow, eval_time: 1h}
      - {alertname: VerdictdDrift, eval_time: 100m}
      - alertname: VerdictdPrecisionLow
        eval_time: 3h
        exp_alerts:
          - exp_labels: {job: verdictd, category: adult, severity: warning}
            exp_annotations: {summary: More than one in ten blocks is wrong (adult).}
      - alertname: VerdictdDrift
        eval_time: 3h
        exp_alerts:
          - exp_labels: {job: verdictd, signal: verdicts, severity: warning}
            exp_annotations:
              summary: The last day's traffic differs from the weeks before (verdicts). Label the audit sample.

  - name: false positives rise on the second day
    interval: 1m
    input_series:
      - series: verdictd_false_positive_rate_upper{job="verdictd", source="audit", level="block", category="any", window="30d"}
        values: 0.001x1700
      - series: verdictd_false_positive_rate_lower{job="verdictd", source="audit", level="block", category="any", window="24h"}
        values: 0.0005x1560 0.002x140
      - series: verdictd_outcomes{job="verdictd", source="feedback", level="block", category="any", outcome="fp", window="24h"}
        values: 9x600 12x960 60x140
      - series: verdictd_outcomes{job="verdictd", source="feedback", level="block", category="any", outcome="fp", window="30d"}
        values: 9x600 300x960 350x140
    alert_rule_test:
      - {alertname: VerdictdFalsePositivesRising, eval_time: 26h}
      - {alertname: VerdictdWrongBlocksReported, eval_time: 5h}
      - {alertname: VerdictdWrongBlocksReported, eval_time: 26h}
      - alertname: VerdictdFalsePositivesRising
        eval_time: 28h
        exp_alerts:
          - exp_labels: {job: verdictd, severity: warning}
            exp_annotations: {summary: The audit shows more good traffic blocked than before.}
      - alertname: VerdictdWrongBlocksReported
        eval_time: 28h
        exp_alerts:
          - exp_labels: {job: verdictd, severity: warning}
            exp_annotations: {summary: Far more wrong blocks than usual were reported in the last day.}

  - name: the last audit label leaves the window
    interval: 1m
    input_series:
      - {series: 'verdictd_labels{job="verdictd", source="audit", window="7d", standing="counted"}', values: 4x420 0x420}
      - {series: 'verdictd_labels{job="verdictd", source="audit", window="7d", standing="unsure"}', values: 0x840}
      - {series: 'verdictd_labels{job="verdictd", source="feedback", window="7d", standing="counted"}', values: 50x840}
    alert_rule_test:
      - {alertname: VerdictdNoLabels, eval_time: 7h}
      - alertname: VerdictdNoLabels
        eval_time: 14h
        exp_alerts:
          - exp_labels: {job: verdictd, source: audit, severity: info}
            exp_annotations:
              summary: No decision of the last week was audited, so precision and recall are unknown.
