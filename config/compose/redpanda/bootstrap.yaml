# Read on the first start only. Later, use `rpk cluster config set`.
enable_sasl: true
superusers: [admin]
auto_create_topics_enabled: false
enable_metrics_reporter: false
