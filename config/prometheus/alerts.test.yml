# promtool test rules config/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a busy partition and an idle one raise nothing
    interval: 1m
    input_series:
      - {series: 'provstream_partition_lag{partition="0"}', values: 500x60}
      - {series: 'provstream_partition_committed_offset{partition="0"}', values: 0+1000x60}
      - {series: 'provstream_partition_log_timestamp_seconds{partition="0"}', values: 0+60x60}
      - {series: 'provstream_partition_lag{partition="1"}', values: 0x29 1 0x29}
      - {series: 'provstream_partition_committed_offset{partition="1"}', values: 7x30 8x29}
      - {series: 'provstream_partition_log_timestamp_seconds{partition="1"}', values: -90000x30 1800x29}
      - {series: 'provstream_actor_restarts_total{cause="operator"}', values: 0+1x60}
      - {series: 'provstream_actor_restarts_total{cause="crash"}', values: 0x29 1x30}
      - {series: provstream_events_rejected_total, values: 5x60}
      - {series: provstream_events_lost_total, values: 0x60}
      - {series: provstream_ready, values: 0x5 1x54}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="provstream"}', values: 0x30}
      - {series: 'provstream_partition_lag{partition="0"}', values: 500x30}
      - {series: 'provstream_partition_committed_offset{partition="0"}', values: 7x30}
      - {series: 'provstream_partition_log_timestamp_seconds{partition="0"}', values: -50000x30}
      - {series: 'provstream_actor_restarts_total{cause="crash"}', values: 0+1x30}
      - {series: provstream_events_rejected_total, values: 0x19 1x10}
      - {series: provstream_store_lost_events_total, values: 3x30}
      - {series: provstream_store_partitions, values: 0x30}
      - {series: provstream_store_interruptions_total, values: 0+1x30}
      - {series: provstream_ready, values: 0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ProvstreamDown"}', value: 1}
          - {labels: '{alertname="ProvstreamLagNearsRetention"}', value: 1}
          - {labels: '{alertname="ProvstreamWatermarkStuck"}', value: 1}
          - {labels: '{alertname="ProvstreamNotReady"}', value: 1}
          - {labels: '{alertname="ProvstreamRestartLoop"}', value: 1}
          - {labels: '{alertname="ProvstreamRejects"}', value: 1}
          - {labels: '{alertname="ProvstreamEventsLost"}', value: 1}
          - {labels: '{alertname="ProvstreamStoreInterrupted"}', value: 1}
