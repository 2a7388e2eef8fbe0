rule_files: [alerts.yaml]
tests:
  - name: an election passes, an outage fires
    interval: 1m
    input_series:
      - {series: 'idraft_has_leader{job="idraft", instance="n1"}', values: 1 0 1 1 0x10}
      - {series: 'idraft_has_leader{job="idraft", instance="n2"}', values: 0x14}
    alert_rule_test:
      - {alertname: IdraftNoLeader, eval_time: 1m, exp_alerts: []}
      - alertname: IdraftNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: The cluster has no leader and grants no IDs.

  - name: every node is down
    interval: 1m
    input_series:
      - {series: 'up{job="idraft", instance="n1"}', values: 1x3 0x10}
      - {series: 'up{job="idraft", instance="n2"}', values: 0x14}
      - {series: 'up{job="other", instance="db"}', values: 0x14}
    alert_rule_test:
      - {alertname: IdraftNoLeader, eval_time: 3m, exp_alerts: []}
      - alertname: IdraftNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: The cluster has no leader and grants no IDs.

  - name: one stall of some seconds between two scrapes fires, and a brief one does not
    interval: 1m
    input_series:
      - {series: 'idraft_stalled_seconds_total{job="idraft", instance="n1"}', values: 0x10 7x20}
      - {series: 'idraft_stalled_seconds_total{job="idraft", instance="n2"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: IdraftNodeStalled, eval_time: 10m, exp_alerts: []}
      - alertname: IdraftNodeStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n1}
            exp_annotations:
              summary: The node has made no progress, on its disk or behind the leader.
      - {alertname: IdraftNodeStalled, eval_time: 25m, exp_alerts: []}

  - name: one refusal is enough
    interval: 1m
    input_series:
      - {series: 'idraft_backwards_refusals_total{job="idraft", instance="n1"}', values: 0x5 1x10}
    alert_rule_test:
      - {alertname: IdraftClientAhead, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftClientAhead
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: A client has seen more than the cluster remembers, so IDs may repeat.

  - name: a refusal before the first scrape fires, for an hour
    interval: 1m
    input_series:
      - {series: 'idraft_backwards_refusals_total{job="idraft", instance="n1"}', values: _x5 3x80}
    alert_rule_test:
      - alertname: IdraftClientAhead
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: A client has seen more than the cluster remembers, so IDs may repeat.
      - {alertname: IdraftClientAhead, eval_time: 70m, exp_alerts: []}

  - name: the alarm fires until it is cleared, and no longer
    interval: 1m
    input_series:
      - {series: 'idraft_alarm{job="idraft", instance="n1"}', values: 1x120 0x10}
      - {series: 'idraft_alarm{job="idraft", instance="n2"}', values: 0x131}
      - {series: 'idraft_backwards_refusals_total{job="idraft", instance="n2"}', values: 0x115 1x15}
    alert_rule_test:
      - alertname: IdraftClientAhead
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: A client has seen more than the cluster remembers, so IDs may repeat.
      - {alertname: IdraftClientAhead, eval_time: 122m, exp_alerts: []}

  - name: a halt fires at once, and not as a lost leader or as nodes that are down
    interval: 1m
    input_series:
      - {series: 'idraft_halted{job="idraft", instance="n1"}', values: 0 1x10 0x5}
      - {series: 'idraft_has_leader{job="idraft", instance="n1"}', values: 1 0x10 1x5}
      - {series: 'idraft_ready{job="idraft", instance="n1"}', values: 1 0x10 1x5}
      - {series: 'idraft_has_leader{job="idraft-other", instance="m1"}', values: 0x17}
    alert_rule_test:
      - {alertname: IdraftHalted, eval_time: 0m, exp_alerts: []}
      - alertname: IdraftHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: The cluster has found that it lost history, and grants no IDs until it is resumed.
              description: idraft status gives the cause. Start every member that has its disk, look for duplicates, and run idraft cluster resume, or idraft archive adopt if status says so and no restore has replaced this cluster.
      - alertname: IdraftNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft-other}
            exp_annotations:
              summary: The cluster has no leader and grants no IDs.
      - {alertname: IdraftNodeDown, eval_time: 10m, exp_alerts: []}
      - {alertname: IdraftHalted, eval_time: 13m, exp_alerts: []}

  - name: a rewind fires while it lasts, and for an hour if it healed between scrapes
    interval: 1m
    input_series:
      - {series: 'idraft_rewound{job="idraft", instance="n1"}', values: 1x80}
      - {series: 'idraft_rewinds_total{job="idraft", instance="n1"}', values: 1x80}
      - {series: 'idraft_rewinds_total{job="idraft", instance="n2"}', values: 0x3 1x76}
      - {series: 'idraft_rewinds_total{job="idraft", instance="n3"}', values: _x3 1x76}
      - {series: 'idraft_rewinds_total{job="idraft", instance="n4"}', values: 0x80}
    alert_rule_test:
      - alertname: IdraftMemberRewound
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n1}
            exp_annotations: &rewound
              summary: The node's disk has lost entries that it once stored, as when an older copy is put back.
          - {exp_labels: {severity: warning, job: idraft, instance: n2}, exp_annotations: *rewound}
          - {exp_labels: {severity: warning, job: idraft, instance: n3}, exp_annotations: *rewound}
      - alertname: IdraftMemberRewound
        eval_time: 70m
        exp_alerts:
          - {exp_labels: {severity: warning, job: idraft, instance: n1}, exp_annotations: *rewound}

  - name: a node without its token file
    interval: 1m
    input_series:
      - {series: 'idraft_admin_token_missing{job="idraft", instance="n1"}', values: 0x5}
      - {series: 'idraft_admin_token_missing{job="idraft", instance="n2"}', values: 1x5}
    alert_rule_test:
      - alertname: IdraftAdminTokenMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n2}
            exp_annotations:
              summary: The node has no --admin-token-file in a cluster that requires tokens, and refuses callers.

  - name: only the leader's count of voters matters
    interval: 1m
    input_series:
      - {series: 'idraft_spare_voters{job="idraft", instance="n1"}', values: 1x10 0x10}
      - {series: 'idraft_is_leader{job="idraft", instance="n1"}', values: 1x21}
      - {series: 'idraft_spare_voters{job="idraft", instance="n2"}', values: 0x21}
      - {series: 'idraft_is_leader{job="idraft", instance="n2"}', values: 0x21}
    alert_rule_test:
      - {alertname: IdraftNoSpareVoter, eval_time: 14m, exp_alerts: []}
      - alertname: IdraftNoSpareVoter
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: One more failure stops the cluster.

  - name: a restart passes, a dead or stuck node fires
    interval: 1m
    input_series:
      - {series: 'up{job="idraft", instance="n1"}', values: 0x2 1x10}
      - {series: 'up{job="idraft", instance="n2"}', values: 0x12}
      - {series: 'idraft_ready{job="idraft", instance="n3"}', values: 0x12}
    alert_rule_test:
      - {alertname: IdraftNodeDown, eval_time: 2m, exp_alerts: []}
      - alertname: IdraftNodeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n2}
            exp_annotations:
              summary: The node is down or cannot serve.
          - exp_labels: {severity: warning, job: idraft, instance: n3}
            exp_annotations:
              summary: The node is down or cannot serve.

  - name: a rolling restart passes, steady elections fire
    interval: 1m
    input_series:
      - {series: 'idraft_leader_changes_total{job="idraft", instance="n1"}', values: 0+1x3 3x20 4+1x20}
    alert_rule_test:
      - {alertname: IdraftLeaderFlapping, eval_time: 12m, exp_alerts: []}
      - alertname: IdraftLeaderFlapping
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft}
            exp_annotations:
              summary: The leader keeps changing.

  - name: one slow disk
    interval: 1m
    input_series:
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n1", le="0.0512"}', values: 0+100x20}
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n1", le="0.4096"}', values: 0+100x20}
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n1", le="+Inf"}', values: 0+100x20}
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n2", le="0.0512"}', values: 0+90x20}
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n2", le="0.4096"}', values: 0+100x20}
      - {series: 'idraft_sync_duration_seconds_bucket{job="idraft", instance="n2", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: IdraftSlowSync, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftSlowSync
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n2}
            exp_annotations:
              summary: One sync of the log in a hundred takes over 100 ms.

  - name: clocks ahead and behind
    interval: 1m
    input_series:
      - {series: 'idraft_clock_offset_seconds{job="idraft", instance="n1"}', values: 0.1x10}
      - {series: 'idraft_clock_offset_seconds{job="idraft", instance="n2"}', values: 2x10}
      - {series: 'idraft_clock_offset_seconds{job="idraft", instance="n3"}', values: -2x10}
    alert_rule_test:
      - {alertname: IdraftClockOffset, eval_time: 2m, exp_alerts: []}
      - alertname: IdraftClockOffset
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n2}
            exp_annotations:
              summary: The clock is more than a second from cluster time.
          - exp_labels: {severity: warning, job: idraft, instance: n3}
            exp_annotations:
              summary: The clock is more than a second from cluster time.

  - name: one alert for a sequence, from all nodes
    interval: 1m
    input_series:
      - {series: 'idraft_sequence_exhaust_timestamp_seconds{job="idraft", instance="n1", sequence="orders"}', values: 86400x20}
      - {series: 'idraft_sequence_exhaust_timestamp_seconds{job="idraft", instance="n2", sequence="orders"}', values: 86400x20}
      - {series: 'idraft_sequence_exhaust_timestamp_seconds{job="idraft", instance="n1", sequence="users"}', values: 8640000x20}
    alert_rule_test:
      - {alertname: IdraftSequenceRunningOut, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftSequenceRunningOut
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft, sequence: orders}
            exp_annotations:
              summary: The sequence or its Snowflake layout runs out within 30 days.

  - name: a layout late in its life
    interval: 1m
    input_series:
      - {series: 'idraft_sequence_used_ratio{job="idraft", instance="n1", sequence="events"}', values: 0.9x20}
      - {series: 'idraft_sequence_used_ratio{job="idraft", instance="n1", sequence="users"}', values: 0.5x20}
    alert_rule_test:
      - {alertname: IdraftSequenceMostlyUsed, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftSequenceMostlyUsed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, sequence: events}
            exp_annotations:
              summary: The sequence or its Snowflake layout is over 80% used.

  - name: a scrape without a token
    interval: 1m
    input_series:
      - {series: 'idraft_sequences{job="idraft", instance="n1"}', values: 1x20}
      - {series: 'idraft_ready{job="idraft", instance="n1"}', values: 1x20}
      - {series: 'idraft_ready{job="idraft", instance="n2"}', values: 1x20}
      - {series: 'idraft_ready{job="idraft", instance="n3"}', values: 0x20}
    alert_rule_test:
      - {alertname: IdraftSequencesUnwatched, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftSequencesUnwatched
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n2}
            exp_annotations:
              summary: The scrape has no token, so the alerts on sequences cannot fire.

  - name: a certificate with a day left
    interval: 1m
    input_series:
      - {series: 'idraft_certificate_expiry_timestamp_seconds{job="idraft", instance="n1"}', values: 86400x20}
      - {series: 'idraft_certificate_expiry_timestamp_seconds{job="idraft", instance="n2"}', values: 8640000x20}
    alert_rule_test:
      - {alertname: IdraftCertificateExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: IdraftCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n1}
            exp_annotations:
              summary: The certificate expires within 14 days.

  - name: an old record fires, but not for a long interval, a node that is cut off, or a halt
    interval: 1m
    input_series:
      - {series: 'idraft_archive_record_age_seconds{job="idraft", instance="n1"}', values: 0+60x30}
      - {series: 'idraft_archive_interval_seconds{job="idraft", instance="n1"}', values: 60x30}
      - {series: 'idraft_archive_record_age_seconds{job="idraft-hourly", instance="n1"}', values: 0+60x30}
      - {series: 'idraft_archive_interval_seconds{job="idraft-hourly", instance="n1"}', values: 3600x30}
      - {series: 'idraft_archive_record_age_seconds{job="idraft-cut", instance="n1"}', values: 0+60x30}
      - {series: 'idraft_archive_record_age_seconds{job="idraft-cut", instance="n2"}', values: 30x30}
      - {series: 'idraft_archive_interval_seconds{job="idraft-cut", instance="n1"}', values: 60x30}
      - {series: 'idraft_archive_record_age_seconds{job="idraft-halted", instance="n1"}', values: 0+60x30}
      - {series: 'idraft_archive_interval_seconds{job="idraft-halted", instance="n1"}', values: 60x30}
      - {series: 'idraft_halted{job="idraft-halted", instance="n1"}', values: 1x30}
    alert_rule_test:
      - {alertname: IdraftArchiveStale, eval_time: 10m, exp_alerts: []}
      - alertname: IdraftArchiveStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft}
            exp_annotations:
              summary: The archive has no recent record, so the ceilings are not rising.

  - name: headroom that runs down fires with over five hours left, through a change of leader
    interval: 1m
    input_series:
      - {series: 'idraft_archive_headroom_seconds{job="idraft", instance="n1"}', values: 22200-60x15 stale}
      - {series: 'idraft_archive_headroom_seconds{job="idraft", instance="n2"}', values: _x16 21240-60x20}
      - {series: 'idraft_archive_wanted_headroom_seconds{job="idraft", instance="n1"}', values: 86400x40}
    alert_rule_test:
      - {alertname: IdraftArchiveHeadroomLow, eval_time: 15m, exp_alerts: []}
      - alertname: IdraftArchiveHeadroomLow
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: A sequence will stop at its ceiling within hours unless the archive stores a record.

  - name: a burst, an idle cluster and a small setting do not fire
    interval: 1m
    input_series:
      - {series: 'idraft_archive_headroom_seconds{job="idraft", instance="n1"}', values: 90000x5 60x5 90000x20}
      - {series: 'idraft_archive_wanted_headroom_seconds{job="idraft", instance="n1"}', values: 86400x30}
      - {series: 'idraft_archive_headroom_seconds{job="idraft-idle", instance="n1"}', values: Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf}
      - {series: 'idraft_archive_wanted_headroom_seconds{job="idraft-idle", instance="n1"}', values: 86400x30}
      - {series: 'idraft_archive_headroom_seconds{job="idraft-small", instance="n1"}', values: 3500x30}
      - {series: 'idraft_archive_wanted_headroom_seconds{job="idraft-small", instance="n1"}', values: 3600x30}
    alert_rule_test:
      - {alertname: IdraftArchiveHeadroomLow, eval_time: 11m, exp_alerts: []}
      - {alertname: IdraftArchiveHeadroomLow, eval_time: 25m, exp_alerts: []}

  - name: a small setting fires before its ceiling is reached
    interval: 1m
    input_series:
      - {series: 'idraft_archive_headroom_seconds{job="idraft", instance="n1"}', values: 3600-60x60}
      - {series: 'idraft_archive_wanted_headroom_seconds{job="idraft", instance="n1"}', values: 3600x60}
    alert_rule_test:
      - {alertname: IdraftArchiveHeadroomLow, eval_time: 35m, exp_alerts: []}
      - alertname: IdraftArchiveHeadroomLow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: A sequence will stop at its ceiling within hours unless the archive stores a record.

  - name: a node that cannot use the archive fires, unless it is brief or the node has halted
    interval: 1m
    input_series:
      - {series: 'idraft_archive_usable{job="idraft", instance="n1"}', values: 1 0x20}
      - {series: 'idraft_archive_usable{job="idraft", instance="n2"}', values: 1 0 0 1x20}
      - {series: 'idraft_archive_usable{job="idraft", instance="n3"}', values: 0x20}
      - {series: 'idraft_halted{job="idraft", instance="n3"}', values: 1x20}
    alert_rule_test:
      - {alertname: IdraftArchiveUnusable, eval_time: 3m, exp_alerts: []}
      - alertname: IdraftArchiveUnusable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n1}
            exp_annotations:
              summary: The node cannot use the archive.

  - name: held sequences fire until the last is released
    interval: 1m
    input_series:
      - {series: 'idraft_archive_held_sequences{job="idraft", instance="n1"}', values: 3x5 1x5 0x5}
    alert_rule_test:
      - {alertname: IdraftSequencesHeld, eval_time: 3m, exp_alerts: []}
      - alertname: IdraftSequencesHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: Gapless sequences issue nothing since a recovery, until they are given their next IDs.
      - {alertname: IdraftSequencesHeld, eval_time: 13m, exp_alerts: []}

  - name: lasting refusals fire, and one burst does not
    interval: 1m
    input_series:
      - {series: 'idraft_overload_refusals_total{job="idraft", instance="n1", reason="memory"}', values: 0+5x20}
      - {series: 'idraft_overload_refusals_total{job="idraft", instance="n2", reason="memory"}', values: 0x5 900x15}
    alert_rule_test:
      - alertname: IdraftOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, instance: n1}
            exp_annotations:
              summary: The node keeps refusing calls for lack of memory or connections.

  - name: a ledger warns when it is nearly full, is critical at once when it is full, and is quiet after a trim
    interval: 1m
    input_series:
      - {series: 'idraft_ledger_used_ratio{job="idraft", instance="n1", sequence="invoices"}', values: 0.9x9 1x9 0.1x9}
      - {series: 'idraft_ledger_used_ratio{job="idraft", instance="n2", sequence="invoices"}', values: 0.9x19 0.1x9}
      - {series: 'idraft_ledger_used_ratio{job="idraft", instance="n1", sequence="receipts"}', values: 0.8x30}
      - {series: 'idraft_cluster_ledger_used_ratio{job="idraft", instance="n1"}', values: 0.1x30}
    alert_rule_test:
      - {alertname: IdraftLedgerNearlyFull, eval_time: 3m, exp_alerts: []}
      - alertname: IdraftLedgerNearlyFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, sequence: invoices}
            exp_annotations:
              summary: The sequence's ledger, or else all ledgers together, are over 80% full. Export old rows and trim them.
      - {alertname: IdraftLedgerFull, eval_time: 8m, exp_alerts: []}
      - alertname: IdraftLedgerFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft, sequence: invoices}
            exp_annotations:
              summary: The sequence's ledger, or else all ledgers together, are full, so new numbers are refused.
      - {alertname: IdraftLedgerNearlyFull, eval_time: 18m, exp_alerts: []}
      - {alertname: IdraftLedgerFull, eval_time: 28m, exp_alerts: []}
      - {alertname: IdraftLedgerNearlyFull, eval_time: 28m, exp_alerts: []}

  - name: all ledgers together fire without a sequence
    interval: 1m
    input_series:
      - {series: 'idraft_ledger_used_ratio{job="idraft", instance="n1", sequence="invoices"}', values: 0.5x20}
      - {series: 'idraft_cluster_ledger_used_ratio{job="idraft", instance="n1"}', values: 0.9x9 1.01x9}
    alert_rule_test:
      - alertname: IdraftLedgerNearlyFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft}
            exp_annotations:
              summary: The sequence's ledger, or else all ledgers together, are over 80% full. Export old rows and trim them.
      - alertname: IdraftLedgerFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: idraft}
            exp_annotations:
              summary: The sequence's ledger, or else all ledgers together, are full, so new numbers are refused.

  - name: a sequence and the cluster fire near their limits of series, and at them
    interval: 1m
    input_series:
      - {series: 'idraft_series_used_ratio{job="idraft", instance="n1", sequence="invoices"}', values: 0.9x9 1x9}
      - {series: 'idraft_series_used_ratio{job="idraft", instance="n1", sequence="receipts"}', values: 0.8x20}
      - {series: 'idraft_cluster_series_used_ratio{job="idraft", instance="n1"}', values: 0.5x9 0.9x9}
    alert_rule_test:
      - {alertname: IdraftSeriesNearLimit, eval_time: 3m, exp_alerts: []}
      - alertname: IdraftSeriesNearLimit
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, sequence: invoices}
            exp_annotations:
              summary: The sequence, or else the cluster, has over 80% of the series that it may have. At the limit new ones are refused.
      - alertname: IdraftSeriesNearLimit
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: idraft, sequence: invoices}
            exp_annotations:
              summary: The sequence, or else the cluster, has over 80% of the series that it may have. At the limit new ones are refused.
          - exp_labels: {severity: warning, job: idraft}
            exp_annotations:
              summary: The sequence, or else the cluster, has over 80% of the series that it may have. At the limit new ones are refused.
