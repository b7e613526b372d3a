redpanda:
  data_directory: /var/lib/redpanda/data
  seed_servers: []
  # With one broker, only its own container needs these two, and neither asks for a login.
  rpc_server: {address: 127.0.0.1, port: 33145}
  admin:
    - {address: 127.0.0.1, port: 9644}
  kafka_api:
    - {name: internal, address: 0.0.0.0, port: 9092}
    - {name: external, address: 0.0.0.0, port: 9093}
  kafka_api_tls:
    - name: internal
      enabled: true
      cert_file: /run/secrets/redpanda.pem
      key_file: /run/secrets/redpanda.key
    - name: external
      enabled: true
      cert_file: /run/secrets/redpanda.pem
      key_file: /run/secrets/redpanda.key
