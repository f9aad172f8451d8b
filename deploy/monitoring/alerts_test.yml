# For `promtool test rules`. Each alert fires for the node that is ill, and not for the other.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rankd",instance="ill"}', values: 0x20}
      - {series: 'up{job="rankd",instance="well"}', values: 1x20}
    alert_rule_test:
      - alertname: RankdNodeDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill does not answer Prometheus.

  - interval: 1m
    input_series:
      - {series: 'rankd_raft_has_leader{job="rankd",instance="ill"}', values: 0x20}
      - {series: 'rankd_raft_has_leader{job="rankd",instance="well"}', values: 1 1 0 1x20}
    alert_rule_test:
      - alertname: RankdNoLeader
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: critical}
            exp_annotations:
              summary: ill has no leader, so it takes no writes.

  - interval: 1m
    input_series:
      - {series: 'rankd_ready{job="rankd",instance="ill"}', values: 0x20}
      - {series: 'rankd_raft_has_leader{job="rankd",instance="ill"}', values: 1x20}
      - {series: 'rankd_ready{job="rankd",instance="well"}', values: 0x20}
      - {series: 'rankd_raft_has_leader{job="rankd",instance="well"}', values: 0x20}
    alert_rule_test:
      - alertname: RankdNotReady
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill has a leader, but is not ready. Its /readyz says why.

  - interval: 1m
    input_series:
      - {series: 'rankd_raft_voters_up{job="rankd",instance="ill"}', values: 2x20}
      - {series: 'rankd_raft_voters{job="rankd",instance="ill"}', values: 3x20}
      - {series: 'rankd_raft_is_leader{job="rankd",instance="ill"}', values: 1x20}
      - {series: 'rankd_raft_voters_up{job="rankd",instance="well"}', values: 3x20}
      - {series: 'rankd_raft_voters{job="rankd",instance="well"}', values: 3x20}
      - {series: 'rankd_raft_is_leader{job="rankd",instance="well"}', values: 1x20}
    alert_rule_test:
      - alertname: RankdVoterDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: The leader ill misses a voter, so the cluster tolerates fewer failures.

  - interval: 1m
    input_series:
      - {series: 'rankd_raft_leader_changes_total{job="rankd",instance="ill"}', values: 0+1x20}
      - {series: 'rankd_raft_leader_changes_total{job="rankd",instance="well"}', values: 0x5 1 2 3x15}
    alert_rule_test:
      - alertname: RankdFrequentElections
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill keeps seeing new leaders. Look at the network and the disks.

  - interval: 1m
    input_series:
      - {series: 'rankd_raft_commit_index{job="rankd",instance="ill"}', values: 0+5000x20}
      - {series: 'rankd_raft_applied_index{job="rankd",instance="ill"}', values: 0+1000x20}
      - {series: 'rankd_raft_commit_index{job="rankd",instance="well"}', values: 10+5000x20}
      - {series: 'rankd_raft_applied_index{job="rankd",instance="well"}', values: 0+5000x20}
    alert_rule_test:
      - alertname: RankdApplyLag
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill applies the log more slowly than it grows.

  - interval: 1m
    input_series:
      - {series: 'rankd_memory_used_bytes{job="rankd",instance="ill"}', values: 90x20}
      - {series: 'rankd_memory_limit_bytes{job="rankd",instance="ill"}', values: 100x20}
      - {series: 'rankd_memory_used_bytes{job="rankd",instance="well"}', values: 90x20}
      - {series: 'rankd_memory_limit_bytes{job="rankd",instance="well"}', values: 0x20}
    alert_rule_test:
      - alertname: RankdMemoryHigh
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: The data on ill is past 80% of the memory limit.

  - interval: 1m
    input_series:
      - {series: 'rankd_errors_total{job="rankd",instance="ill",code="OOM"}', values: 0+1x20}
      - {series: 'rankd_errors_total{job="rankd",instance="well",code="OOM"}', values: 7x20}
    alert_rule_test:
      - alertname: RankdWritesRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: critical, code: OOM}
            exp_annotations:
              summary: ill refuses writes for lack of memory.

  - interval: 1m
    input_series:
      - {series: 'rankd_errors_total{job="rankd",instance="ill",code="TIMEOUT"}', values: 0+1x20}
      - {series: 'rankd_errors_total{job="rankd",instance="well",code="ERR"}', values: 0+1x20}
    alert_rule_test:
      - alertname: RankdCommandsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: critical}
            exp_annotations:
              summary: Commands on ill keep running out of time.

  - interval: 1m
    input_series:
      - {series: 'rankd_disk_full{job="rankd",instance="ill"}', values: 1x20}
      - {series: 'rankd_disk_full{job="rankd",instance="well"}', values: 0x20}
    alert_rule_test:
      - alertname: RankdDiskFull
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: critical}
            exp_annotations:
              summary: The disk of ill is full.

  - interval: 1m
    input_series:
      - {series: 'rankd_stalled{job="rankd",instance="ill"}', values: 1x20}
      - {series: 'rankd_stalled{job="rankd",instance="well"}', values: 0x20}
    alert_rule_test:
      - alertname: RankdStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: The disk, state machine or process of ill is stuck, or far slower than the others'.

  - interval: 1m
    input_series:
      - {series: 'rankd_fsync_duration_seconds_bucket{job="rankd",instance="ill",le="0.065536"}', values: 0+90x20}
      - {series: 'rankd_fsync_duration_seconds_bucket{job="rankd",instance="ill",le="0.262144"}', values: 0+100x20}
      - {series: 'rankd_fsync_duration_seconds_bucket{job="rankd",instance="ill",le="+Inf"}', values: 0+100x20}
      - {series: 'rankd_fsync_duration_seconds_bucket{job="rankd",instance="well",le="0.065536"}', values: 0+100x20}
      - {series: 'rankd_fsync_duration_seconds_bucket{job="rankd",instance="well",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: RankdSlowDisk
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: Syncing the log on ill often takes over 100 ms.

  - interval: 1m
    input_series:
      - {series: 'rankd_snapshot_failures_total{job="rankd",instance="ill"}', values: 0+1x20}
      - {series: 'rankd_snapshot_failures_total{job="rankd",instance="well"}', values: 2x20}
    alert_rule_test:
      - alertname: RankdSnapshotsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill cannot write snapshots, so its log keeps growing.

  - interval: 1m
    input_series:
      - {series: 'rankd_clients{job="rankd",instance="ill"}', values: 95x20}
      - {series: 'rankd_clients_limit{job="rankd",instance="ill"}', values: 100x20}
      - {series: 'rankd_clients{job="rankd",instance="well"}', values: 50x20}
      - {series: 'rankd_clients_limit{job="rankd",instance="well"}', values: 100x20}
    alert_rule_test:
      - alertname: RankdClientsNearLimit
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: ill will soon turn clients away.

  # The test's clock starts at 0. These have 20 days, 1 day and 22 days left, and no TLS.
  - interval: 1m
    input_series:
      - {series: 'rankd_certificate_expiry_timestamp_seconds{job="rankd",instance="ill"}', values: 1728000x20}
      - {series: 'rankd_certificate_expiry_timestamp_seconds{job="rankd",instance="dying"}', values: 86400x20}
      - {series: 'rankd_certificate_expiry_timestamp_seconds{job="rankd",instance="well"}', values: 1900800x20}
      - {series: 'rankd_certificate_expiry_timestamp_seconds{job="rankd",instance="plain"}', values: 0x20}
    alert_rule_test:
      - alertname: RankdCertificateExpiring
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: ill, severity: warning}
            exp_annotations:
              summary: A certificate in the chain of ill has less than 21 days left.
          - exp_labels: {job: rankd, instance: dying, severity: warning}
            exp_annotations:
              summary: A certificate in the chain of dying has less than 21 days left.
      - alertname: RankdCertificateExpiresNow
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: rankd, instance: dying, severity: critical}
            exp_annotations:
              summary: A certificate in the chain of dying has expired, or has less than two days left.
