image:
  repository: registry.example.com/streamfuse
settings:
  kafka:
    bootstrap_servers: kafka.kafka:9092
  sources:
    dpm: {topic: detections.dpm}
    sdp: {topic: detections.sdp}
  output: {topic: detections.fused}
