# Scrape each cluster as one job whose name begins with idraft.
# docs/operations.md has a runbook entry for each alert.
groups:
  - name: idraft
    rules:
      - alert: IdraftHalted
        expr: max by (job) (idraft_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: The cluster has found that it lost history, and grants no IDs until it is resumed.
          description: idraft status gives the cause. Start every member that has its disk, look for duplicates, and run idraft cluster resume, or idraft archive adopt if status says so and no restore has replaced this cluster.

      # A halted cluster has no leader either, but needs other steps.
      - alert: IdraftNoLeader
        expr: |
          (max by (job) (idraft_has_leader) == 0 or max by (job) (up{job=~"idraft.*"}) == 0)
          unless max by (job) (idraft_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no leader and grants no IDs.

      # A node of the first release has no alarm, so its refusals fire for an hour instead.
      # increase() alone would miss a counter that was above 0 at its first scrape.
      - alert: IdraftClientAhead
        expr: |
          max by (job) (
            idraft_alarm == 1
            or (
              increase(idraft_backwards_refusals_total[1h]) > 0
              or (idraft_backwards_refusals_total > 0 unless last_over_time(idraft_backwards_refusals_total[1d] offset 1h))
            ) unless on (job, instance) idraft_alarm
          )
        labels: {severity: critical}
        annotations:
          summary: A client has seen more than the cluster remembers, so IDs may repeat.

      # A rewind may heal between two scrapes, or before the first.
      - alert: IdraftMemberRewound
        expr: |
          idraft_rewound == 1
          or increase(idraft_rewinds_total[1h]) > 0
          or (idraft_rewinds_total > 0 unless last_over_time(idraft_rewinds_total[1d] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: The node's disk has lost entries that it once stored, as when an older copy is put back.

      - alert: IdraftAdminTokenMissing
        expr: idraft_admin_token_missing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The node has no --admin-token-file in a cluster that requires tokens, and refuses callers.

      - alert: IdraftNoSpareVoter
        expr: min by (job) (idraft_spare_voters and idraft_is_leader == 1) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: One more failure stops the cluster.

      - alert: IdraftNodeDown
        expr: up{job=~"idraft.*"} == 0 or (idraft_ready == 0 unless idraft_halted == 1)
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

      - alert: IdraftOverloaded
        expr: sum by (job, instance) (rate(idraft_overload_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The node keeps refusing calls for lack of memory or connections.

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

      # For the cluster's own limits, this alert and the next two have no label "sequence".
      - alert: IdraftSeriesNearLimit
        expr: max by (job, sequence) (idraft_series_used_ratio or idraft_cluster_series_used_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sequence, or else the cluster, has over 80% of the series that it may have. At the limit new ones are refused.

      - alert: IdraftLedgerNearlyFull
        expr: max by (job, sequence) (idraft_ledger_used_ratio or idraft_cluster_ledger_used_ratio) > 0.8 < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sequence's ledger, or else all ledgers together, are over 80% full. Export old rows and trim them.

      - alert: IdraftLedgerFull
        expr: max by (job, sequence) (idraft_ledger_used_ratio or idraft_cluster_ledger_used_ratio) >= 1
        labels: {severity: critical}
        annotations:
          summary: The sequence's ledger, or else all ledgers together, are full, so new numbers are refused.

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

      # The node that is furthest on counts, since one that is cut off knows only an old record.
      # A halted cluster stores none, and has its own alert.
      - alert: IdraftArchiveStale
        expr: |
          min by (job) (idraft_archive_record_age_seconds) > 2 * max by (job) (idraft_archive_interval_seconds) + 300
          unless max by (job) (idraft_halted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The archive has no recent record, so the ceilings are not rising.

      # Six hours, or half the setting if that is less. A burst lowers the headroom only until
      # the next record.
      - alert: IdraftArchiveHeadroomLow
        expr: |
          min by (job) (idraft_archive_headroom_seconds)
          < clamp_max(max by (job) (idraft_archive_wanted_headroom_seconds) / 2, 6 * 3600)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A sequence will stop at its ceiling within hours unless the archive stores a record.

      - alert: IdraftArchiveUnusable
        expr: idraft_archive_usable == 0 unless on (job, instance) idraft_halted == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot use the archive.

      - alert: IdraftSequencesHeld
        expr: max by (job) (idraft_archive_held_sequences) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Gapless sequences issue nothing since a recovery, until they are given their next IDs.
