# Prometheus rules. They expect the nodes to be scraped by a job named rankd.
groups:
  - name: rankd
    rules:
      - alert: RankdNodeDown
        expr: up{job="rankd"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."

      - alert: RankdNoLeader
        expr: rankd_raft_has_leader == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no leader, so it takes no writes."

      - alert: RankdNotReady
        expr: rankd_ready == 0 and rankd_raft_has_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a leader, but is not ready. Its /readyz says why."

      - alert: RankdVoterDown
        expr: rankd_raft_voters_up < rankd_raft_voters and rankd_raft_is_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The leader {{ $labels.instance }} misses a voter, so the cluster tolerates fewer failures."

      - alert: RankdFrequentElections
        expr: increase(rankd_raft_leader_changes_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps seeing new leaders. Look at the network and the disks."

      - alert: RankdApplyLag
        expr: rankd_raft_commit_index - rankd_raft_applied_index > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} applies the log more slowly than it grows."

      - alert: RankdMemoryHigh
        expr: rankd_memory_used_bytes > 0.8 * (rankd_memory_limit_bytes > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The data on {{ $labels.instance }} is past 80% of the memory limit."

      - alert: RankdWritesRefused
        expr: rate(rankd_errors_total{code="OOM"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes for lack of memory."

      - alert: RankdCommandsFailing
        expr: sum without (code) (rate(rankd_errors_total{code=~"TRYAGAIN|TIMEOUT"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Commands on {{ $labels.instance }} keep running out of time."

      - alert: RankdDiskFull
        expr: rankd_disk_full == 1 or rankd_disk_short == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full."

      - alert: RankdStalled
        expr: rankd_stalled == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The disk, state machine or process of {{ $labels.instance }} is stuck, or far slower than the others'."

      - alert: RankdSlowDisk
        expr: histogram_quantile(0.99, rate(rankd_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncing the log on {{ $labels.instance }} often takes over 100 ms."

      - alert: RankdSnapshotsFailing
        expr: increase(rankd_snapshot_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write snapshots, so its log keeps growing."

      - alert: RankdClientsNearLimit
        expr: rankd_clients > 0.9 * rankd_clients_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon turn clients away."

      - alert: RankdCertificateExpiring
        expr: (rankd_certificate_expiry_timestamp_seconds > 0) - time() < 21 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate in the chain of {{ $labels.instance }} has less than 21 days left."

      - alert: RankdCertificateExpiresNow
        expr: (rankd_certificate_expiry_timestamp_seconds > 0) - time() < 2 * 86400
        labels: {severity: critical}
        annotations:
          summary: "A certificate in the chain of {{ $labels.instance }} has expired, or has less than two days left."
