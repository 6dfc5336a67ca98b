# Example alert rules for Prometheus, which scrapes the node's /metrics as the job "pleura". See docs/monitoring.md.
groups:
  - name: pleura
    rules:
      - alert: PleuraDown
        expr: up{job="pleura"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The node does not answer.

      - alert: PleuraNotReady
        expr: pleura_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The node can't take work; /healthz says why.

      - alert: PleuraQueueStuck
        expr: pleura_longest_wait_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A live study has waited {{ $value | humanizeDuration }} for its outcome.

      - alert: PleuraDestinationFailing
        expr: pleura_destination_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The destination {{ $labels.destination }} is failing. The node keeps its results, and keeps trying.

      - alert: PleuraArchiveFailing
        expr: pleura_archive_failing == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The archive {{ $labels.archive }} is failing, so no old study can be fetched from it.

      - alert: PleuraWorkerDown
        expr: pleura_workers_down > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A worker on {{ $labels.host }} ({{ $labels.device }}) is down; the Health page has the cause.

      - alert: PleuraGpuUnused
        expr: pleura_gpu_unused == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A worker on {{ $labels.host }} uses the CPU in place of its GPU; the Health page has the cause.

      # A rejected notice leaves its job done, so no other rule reports it. This fires for a day after each rejection.
      - alert: PleuraDeliveryRejected
        expr: pleura_deliveries_rejected > min_over_time(pleura_deliveries_rejected[1d])
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.destination }} has rejected a result or a notice; the Health page has the job and the reason.'

      # Such a job stays until it is retried with success, so this fires for a day after each new one.
      - alert: PleuraJobsNeedAttention
        expr: |
          pleura_jobs{state=~"failed|undelivered"} > min_over_time(pleura_jobs{state=~"failed|undelivered"}[1d])
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} jobs are {{ $labels.state }}; see "Needs attention" in the dashboard.'

      - alert: PleuraDiskFilling
        expr: pleura_disk_free_bytes < pleura_disk_reserve_bytes + 0.1 * pleura_disk_total_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Only {{ $value | humanize1024 }}B are free; make room, or lower spool.keep_images_hours.

      # The node learns each sender's pauses. For a limit of your own, use a rule such as
      # time() - pleura_sender_last_heard_timestamp_seconds{sender="CT1"} > 2 * 3600
      - alert: PleuraSenderSilent
        expr: pleura_sender_silent == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.sender }} has been silent for far longer than usual; check its routing and the network.'

      # Choose a time that is longer than your quietest weekend.
      - alert: PleuraNothingArrives
        expr: time() - pleura_last_job_timestamp_seconds > 3 * 86400
        labels: { severity: warning }
        annotations:
          summary: No series has come for {{ $value | humanizeDuration }}; check the routing in the PACS.

      - alert: PleuraQualityShift
        expr: pleura_quality_shift == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'The share of {{ $labels.measure }} has left its baseline; see the Quality page.'
