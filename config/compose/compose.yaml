# The whole pipeline on one machine. Run ./prepare first; see docs/deploying.md.
name: provstream

x-kafka: &kafka
  PROVSTREAM_KAFKA__BROKERS: redpanda:9092
  PROVSTREAM_KAFKA__CA_FILE: /run/secrets/ca.pem

x-provstream: &provstream
  image: provstream
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 45s
  secrets: [ca.pem]
  depends_on:
    init: {condition: service_completed_successfully}

services:
  redpanda:
    image: redpandadata/redpanda:v26.2.7
    restart: unless-stopped
    # rpk rewrites its config, so it gets a copy.
    entrypoint: [sh, -ec]
    command:
      - |
        cp /config/redpanda.yaml /etc/redpanda/redpanda.yaml
        cp /config/bootstrap.yaml /etc/redpanda/.bootstrap.yaml
        exec rpk redpanda start --check=false --overprovisioned --smp 1 --memory 2G \
          --advertise-kafka-addr internal://redpanda:9092,external://${PUBLIC_HOST:?run ./prepare}:9093
    environment:
      RP_BOOTSTRAP_USER: admin:${ADMIN_PASSWORD:?run ./prepare}:SCRAM-SHA-256
    secrets: [redpanda.pem, redpanda.key]
    volumes:
      - ./redpanda:/config:ro
      - redpanda:/var/lib/redpanda/data
    ports: ["9093:9093"]
    networks: [default, console]
    healthcheck:
      test: rpk cluster health | grep -q 'Healthy:.*true'
      interval: 5s
      retries: 30

  init:
    <<: *provstream
    build: {context: ../.., dockerfile: config/Dockerfile}
    pull_policy: build
    restart: "no"
    command:
      - init
      - --out=/tmp/configs
      - --password-file=agent=/run/secrets/agent
      - --password-file=eventprocessor=/run/secrets/eventprocessor
      - --password-file=database=/run/secrets/database
      - --password-file=throughputmon=/run/secrets/throughputmon
    environment:
      <<: *kafka
      PROVSTREAM_KAFKA__USERNAME: admin
      PROVSTREAM_KAFKA__PASSWORD: ${ADMIN_PASSWORD:?run ./prepare}
    secrets: [ca.pem, agent, eventprocessor, database, throughputmon]
    depends_on:
      redpanda: {condition: service_healthy}

  processor:
    <<: *provstream
    command: [run]
    environment:
      <<: *kafka
      PROVSTREAM_KAFKA__USERNAME: eventprocessor
      PROVSTREAM_KAFKA__PASSWORD: ${EVENTPROCESSOR_PASSWORD:?run ./prepare}
      PROVSTREAM_DEBUG__LISTEN: 0.0.0.0:8084
      PROVSTREAM_DEBUG__TOKEN: ${DEBUG_TOKEN:?run ./prepare}
    ports: ["127.0.0.1:8084:8084"]

  store:
    <<: *provstream
    command: [store]
    environment:
      <<: *kafka
      PROVSTREAM_KAFKA__USERNAME: database
      PROVSTREAM_KAFKA__PASSWORD: ${DATABASE_PASSWORD:?run ./prepare}
      PROVSTREAM_STORE__URL: postgres://provstream:${POSTGRES_PASSWORD:?run ./prepare}@postgres/provstream?sslmode=verify-full&sslrootcert=/run/secrets/ca.pem
    depends_on:
      init: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}

  monitor:
    <<: *provstream
    command: [monitor]
    environment:
      <<: *kafka
      PROVSTREAM_KAFKA__USERNAME: throughputmon
      PROVSTREAM_KAFKA__PASSWORD: ${THROUGHPUTMON_PASSWORD:?run ./prepare}
      PROVSTREAM_MONITOR__LISTEN: 0.0.0.0:8083
      PROVSTREAM_MONITOR__TOKEN: ${MONITOR_TOKEN:?run ./prepare}

  postgres:
    image: postgres:17
    restart: unless-stopped
    # PostgreSQL takes only a key that nobody else can read.
    entrypoint: [sh, -ec]
    command:
      - |
        install -o postgres -m 600 /run/secrets/postgres.key /run/postgres.key
        exec docker-entrypoint.sh postgres -c ssl=on \
          -c ssl_cert_file=/run/secrets/postgres.pem -c ssl_key_file=/run/postgres.key
    environment:
      POSTGRES_USER: provstream
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./prepare}
    secrets: [postgres.pem, postgres.key]
    volumes: [postgres:/var/lib/postgresql/data]
    shm_size: 256m
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username provstream
      interval: 5s
      retries: 30

  # Console's own login needs a paid licence, so the proxy asks for one. Nothing else can reach it
  # but the broker, and its Kafka user can only read.
  console:
    image: redpandadata/console:v3.15.0
    restart: unless-stopped
    environment:
      KAFKA_BROKERS: redpanda:9092
      KAFKA_TLS_ENABLED: "true"
      KAFKA_TLS_CAFILEPATH: /run/secrets/ca.pem
      KAFKA_SASL_ENABLED: "true"
      KAFKA_SASL_MECHANISM: SCRAM-SHA-256
      KAFKA_SASL_USERNAME: throughputmon
      KAFKA_SASL_PASSWORD: ${THROUGHPUTMON_PASSWORD:?run ./prepare}
    secrets: [ca.pem]
    networks: [console]
    depends_on:
      init: {condition: service_completed_successfully}

  proxy:
    image: nginx:stable
    restart: unless-stopped
    secrets: [proxy.pem, proxy.key, console.htpasswd]
    volumes: [./proxy.conf:/etc/nginx/conf.d/default.conf:ro]
    ports: ["443:443", "8443:8443"]
    networks: [default, console]

networks:
  console: {internal: true}

volumes:
  postgres:
  redpanda:

secrets:
  agent: {environment: AGENT_PASSWORD}
  database: {environment: DATABASE_PASSWORD}
  eventprocessor: {environment: EVENTPROCESSOR_PASSWORD}
  throughputmon: {environment: THROUGHPUTMON_PASSWORD}
  ca.pem: {file: private/ca.pem}
  console.htpasswd: {file: private/console.htpasswd}
  postgres.key: {file: private/postgres.key}
  postgres.pem: {file: private/postgres.pem}
  proxy.key: {file: private/proxy.key}
  proxy.pem: {file: private/proxy.pem}
  redpanda.key: {file: private/redpanda.key}
  redpanda.pem: {file: private/redpanda.pem}
