# Scrape each cluster as one job whose name begins with idraft.
# docs/operations.md has a runbook entry for each alert.
groups:
  - name: idraft
    rules:
      - alert: IdraftNoLeader
        expr: max by (job) (idraft_has_leader) == 0 or max by (job) (up{job=~"idraft.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no leader and grants no IDs.

      - alert: IdraftClientAhead
        expr: sum by (job) (increase(idraft_backwards_refusals_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A client has seen more than the cluster remembers, so IDs may repeat.

      - alert: IdraftNoSpareVoter
        expr: min by (job) (idraft_spare_voters and idraft_is_leader == 1) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: One more failure stops the cluster.

      - alert: IdraftNodeDown
        expr: up{job=~"idraft.*"} == 0 or idraft_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node is down or cannot serve.

      - alert: IdraftNodeStalled
        expr: increase(idraft_stalled_seconds_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The node has made no progress, on its disk or behind the leader.

      - alert: IdraftLeaderFlapping
        expr: max by (job) (increase(idraft_leader_changes_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing.

      - alert: IdraftSlowSync
        expr: histogram_quantile(0.99, rate(idraft_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One sync of the log in a hundred takes over 100 ms.

      - alert: IdraftClockOffset
        expr: abs(idraft_clock_offset_seconds) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clock is more than a second from cluster time.

      - alert: IdraftSequenceRunningOut
        expr: min by (job, sequence) (idraft_sequence_exhaust_timestamp_seconds) - time() < 30 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The sequence or its Snowflake layout runs out within 30 days.

      - alert: IdraftSequenceMostlyUsed
        expr: max by (job, sequence) (idraft_sequence_used_ratio) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The sequence or its Snowflake layout is over 80% used.

      - alert: IdraftSequencesUnwatched
        expr: idraft_ready == 1 unless on (job, instance) idraft_sequences
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scrape has no token, so the alerts on sequences cannot fire.

      - alert: IdraftCertificateExpiring
        expr: idraft_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate expires within 14 days.
