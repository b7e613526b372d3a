# Alerts for the /metrics of `provstream run` (job "provstream") and `store` ("provstream-store").
# The times assume the defaults: RawEvents keeps events for a day, and flush_timeout is 30 s.
groups:
  - name: provstream
    rules:
      - alert: ProvstreamDown
        expr: up{job=~"provstream.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log, and run provstream doctor."

      # On an idle partition the last record is old too, but then there is no lag. `for` outlasts
      # the moment in which such a partition gets a new record.
      - alert: ProvstreamLagNearsRetention
        expr: time() - provstream_partition_log_timestamp_seconds > 12 * 3600 and provstream_partition_lag > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} is {{ $value | humanizeDuration }} behind. Add nodes, or raise retention.ms."

      - alert: ProvstreamWatermarkStuck
        expr: changes(provstream_partition_committed_offset[5m]) == 0 and provstream_partition_lag > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} commits nothing. See: provstream actors partition/{{ $labels.partition }}"

      - alert: ProvstreamNotReady
        expr: provstream_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still restoring or waiting for Kafka. Its /readyz says why."

      - alert: ProvstreamRestartLoop
        expr: increase(provstream_actor_restarts_total{cause="crash"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Actors on {{ $labels.instance }} keep crashing. See: provstream actors"

      - alert: ProvstreamRejects
        expr: increase(provstream_events_rejected_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records were rejected. See, as admin: provstream tail RejectedEvents"

      # The count may rise before the first scrape, so its level is watched. A restart clears it.
      - alert: ProvstreamEventsLost
        expr: provstream_events_lost_total > 0 or provstream_store_lost_events_total > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention removed {{ $value }} events before {{ $labels.instance }} read them. Raise retention.ms."

      - alert: ProvstreamStoreInterrupted
        expr: provstream_store_partitions == 0 and increase(provstream_store_interruptions_total[10m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The store on {{ $labels.instance }} cannot write. Its log says why."
