# A demonstration on one machine: docker compose -f deploy/compose.yaml up --build
name: streamfuse

x-ours: &ours
  image: streamfuse:0.1.0
  pull_policy: never
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-prepared: &prepared
  prepare: {condition: service_completed_successfully}

x-detector: &detector
  <<: *ours
  entrypoint: [python, /demo/detector.py, "kafka:9092"]
  volumes: ["./compose:/demo:ro"]
  depends_on: *prepared
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_RETENTION_MINUTES: 30
      KAFKA_LOG_ROLL_MS: 600000
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      start_period: 2m
      interval: 1m
      timeout: 30s

  prepare:
    <<: *ours
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    # A new volume belongs to root.
    user: "0"
    entrypoint: [with-kernels, python, /demo/prepare.py, /demo/settings/streamfuse.yaml]
    volumes: ["./compose:/demo:ro", "models:/models"]
    depends_on:
      kafka: {condition: service_healthy}

  streamfuse:
    <<: *ours
    # The folder and not the file, which an editor would replace unseen.
    volumes: ["./compose/settings:/etc/streamfuse:ro", "models:/models:ro"]
    ports: ["127.0.0.1:9464:9464"]
    depends_on: *prepared
    stop_grace_period: 30s
    restart: unless-stopped

  careful: {<<: *detector, command: [careful, detections.careful]}
  eager: {<<: *detector, command: [eager, detections.eager]}
  margin: {<<: *detector, command: [margin, detections.margin]}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./chart/files/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/streamfuse.json
    volumes:
      - ./compose/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/streamfuse.yaml:ro
      - ./compose/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/streamfuse.yaml:ro
      - ./chart/files/dashboard.json:/dashboards/streamfuse.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  models:
