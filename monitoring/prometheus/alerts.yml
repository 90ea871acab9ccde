# Figures that come from labels are the same on every replica of one database, so these rules take their
# `max` by job. The floors and factors are starting points: edit them here.
groups:
  - name: verdictd-operations
    rules:
      - alert: VerdictdDown
        expr: up{job=~"verdictd.*"} == 0 or absent(up{job=~"verdictd.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A verdictd daemon does not answer, or none is being scraped.

      - alert: VerdictdPolicyRefused
        expr: verdictd_policy_valid == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The policy on disk is refused and the last good one is serving. Run `verdictd policy check`.

      - alert: VerdictdDatabaseDown
        expr: verdictd_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Decisions go on, but labels are refused and the quality figures stand still.

      - alert: VerdictdFeedStale
        expr: verdictd_feed_age_seconds > 2 * verdictd_feed_refresh_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Feed {{ $labels.feed }} has missed two refreshes.

      - alert: VerdictdFeedNeverLoaded
        expr: verdictd_feed_loaded == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Feed {{ $labels.feed }} has never been downloaded, so it blocks nothing.

      - alert: VerdictdJobFailing
        expr: increase(verdictd_job_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The background job {{ $labels.task }} has failed. See the daemon's log.

      - alert: VerdictdEngineFaults
        expr: increase(verdictd_refused_requests_total{cause="engine_fault"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests got no decision through a fault of verdictd's own. The log has the traceback.

      - alert: VerdictdLogFull
        expr: increase(verdictd_trimmed_log_rows_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: The log is full, and old rows go early. Raise --log-rows or lower --log-days.

      - alert: VerdictdHistoryNotWiped
        expr: increase(verdictd_failed_wipes_total[1h]) > 3
        labels: {severity: warning}
        annotations:
          summary: Deleted history is still in the database's files. See the daemon's log.

      - alert: VerdictdWorkersRestarting
        expr: increase(verdictd_worker_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying. See the daemon's log.

      - alert: VerdictdOverloaded
        expr: rate(verdictd_refused_requests_total{cause="overload"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests are refused for want of capacity. Add workers or replicas.

      - alert: VerdictdNotEnforcing
        expr: max by (job, group) (verdictd_policy_mode{mode="monitor"}) == 1
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} has been in monitor mode for a day, so nothing is blocked for it.

  - name: verdictd-quality
    rules:
      # By the interval's upper end, so that a few unlucky labels can't set it off.
      - alert: VerdictdPrecisionLow
        expr: max by (job, category) (verdictd_precision_upper{source="audit", level="block", window="7d"}) < 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More than one in ten blocks is wrong ({{ $labels.category }}).

      # The last day's interval lies above that of the 30 days which ended a day ago.
      - alert: VerdictdFalsePositivesRising
        expr: >-
          max by (job) (verdictd_false_positive_rate_lower{source="audit", level="block", category="any", window="24h"})
          > max by (job) (verdictd_false_positive_rate_upper{source="audit", level="block", category="any", window="30d"} offset 1d)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The audit shows more good traffic blocked than before.

      # Reports give no rate, but a burst of them is news: ten in a day, and three times the month's daily mean.
      - alert: VerdictdWrongBlocksReported
        expr: >-
          max by (job) (verdictd_outcomes{source="feedback", level="block", category="any", outcome="fp", window="24h"}) >= 10
          > 3 / 30 * max by (job) (verdictd_outcomes{source="feedback", level="block", category="any", outcome="fp", window="30d"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Far more wrong blocks than usual were reported in the last day.

      - alert: VerdictdNoLabels
        expr: sum by (job, source) (max by (job, source, standing) (verdictd_labels{source="audit", window="7d"})) == 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: No decision of the last week was audited, so precision and recall are unknown.

      - alert: VerdictdDrift
        expr: max by (job, signal) (verdictd_drift_detected) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The last day's traffic differs from the weeks before ({{ $labels.signal }}). Label the audit sample.
