# Prometheus alert rules for scrape jobs that have "varve" in their names. The chart narrows them to its release.
groups:
  - name: varve
    rules:
      - alert: VarveNoLeader
        expr: |
          max by (namespace, job) (varve_raft_has_leader{job=~".*varve.*"}) == 0
          or absent(varve_raft_has_leader{job=~".*varve.*"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Varve has no leader
          description: >-
            Nothing can be read or written. Bring back a majority of the nodes.
      - alert: VarveNoGateway
        expr: |
          max by (namespace, job) (varve_gateway_ready{job=~".*varve.*"}) == 0
          or absent(varve_gateway_ready{job=~".*varve.*"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No Varve gateway is ready
          description: >-
            Clients get no answers. The gateways' logs say why.
      - alert: VarveMemberUnreachable
        expr: min by (namespace, job, member) (varve_raft_member_reachable{job=~".*varve.*"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Varve node does not answer its leader
          description: >-
            {{ $labels.member }} is silent, so the cluster can bear one failure fewer.
      - alert: VarveMemberLagging
        expr: max by (namespace, job, member) (varve_raft_member_lag_entries{job=~".*varve.*"}) > 5000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Varve node is far behind
          description: >-
            {{ $labels.member }} lacks {{ $value }} log entries. Look at its disk and its network.
      - alert: VarveFrequentElections
        expr: max by (namespace, job) (changes(varve_raft_term{job=~".*varve.*"}[15m])) > 6
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Varve keeps electing leaders
          description: >-
            Each election pauses writes. Look for slow disks, throttled processors and lost packets.
      - alert: VarveAlarm
        expr: max by (namespace, job) (varve_alarms{job=~".*varve.*"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Varve has raised an alarm
          description: >-
            The replicas differ, or a restore is unfinished. "varve cluster status" says what to do.
      - alert: VarveSlowDisk
        expr: histogram_quantile(0.99, rate(varve_raft_fsync_duration_seconds_bucket{job=~".*varve.*"}[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Varve node's disk is slow
          description: >-
            The slowest 1% of syncs on {{ $labels.instance }} take over {{ $value | humanizeDuration }}, and writes wait for them.
      - alert: VarveDiskNearlyFull
        expr: varve_disk_free_bytes{job=~".*varve.*"} / varve_disk_size_bytes{job=~".*varve.*"} < 0.15
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Varve node's disk is nearly full
          description: >-
            {{ $labels.instance }} has {{ $value | humanizePercentage }} free, and stops when it has none. Grow the volume.
      - alert: VarveBackupOverdue
        expr: |
          max by (namespace, job) (varve_last_backup_age_seconds{job=~".*varve.*"} and varve_raft_is_leader{job=~".*varve.*"} == 1)
          > 3 * (max by (namespace, job) (varve_backup_interval_seconds{job=~".*varve.*"}) > 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Varve has missed its backups
          description: >-
            The last is {{ $value | humanizeDuration }} old. The gateways' logs say why.
      - alert: VarveJobsWaiting
        expr: max by (namespace, job) (varve_job_delay_seconds{job=~".*varve.*"} and varve_raft_is_leader{job=~".*varve.*"} == 1) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Varve's background jobs are waiting
          description: >-
            One has been due for {{ $value | humanizeDuration }}. No gateway is running, or all are busy with other jobs.
      - alert: VarveJobsFailing
        expr: sum by (namespace, job, kind) (increase(varve_jobs_total{job=~".*varve.*", outcome="error"}[10m])) > 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Varve's background jobs are failing
          description: >-
            Jobs of the kind {{ $labels.kind }} fail again and again. The gateways' logs say why.
      - alert: VarveGatewayNotReady
        expr: varve_gateway_ready{job=~".*varve.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Varve gateway is not ready
          description: >-
            {{ $labels.instance }} cannot reach the leader, or has yet to reach the blockstore.
      - alert: VarveRequestsFailing
        expr: |
          sum by (namespace, job) (rate(varve_requests_total{job=~".*varve.*", status=~"500|503"}[5m]))
          / sum by (namespace, job) (rate(varve_requests_total{job=~".*varve.*"}[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Varve is failing requests
          description: >-
            {{ $value | humanizePercentage }} of requests end in 500 or 503.
      - alert: VarveOverloaded
        expr: sum by (namespace, job) (rate(varve_requests_shed_total{job=~".*varve.*"}[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Varve is shedding load
          description: >-
            {{ $value | humanize }} requests a second are refused. Add gateways.
      - alert: VarveBlockstoreFailing
        expr: |
          sum by (namespace, job) (rate(varve_blockstore_calls_total{job=~".*varve.*", outcome="error"}[5m]))
          / sum by (namespace, job) (rate(varve_blockstore_calls_total{job=~".*varve.*"}[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Varve's blockstore is failing
          description: >-
            {{ $value | humanizePercentage }} of calls to it fail. Check the store and the credentials.
      - alert: VarveTargetDown
        expr: up{job=~".*varve.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape a Varve process
          description: >-
            {{ $labels.instance }} does not answer on its metrics port.
