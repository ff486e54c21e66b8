kafka:
  bootstrap_servers: localhost:9092
  # With the long timeout, this lets the two detectors be started by hand, one after the other.
  start: earliest
sources:
  detr: {topic: detections.detr}
  node: {topic: detections.node}
alignment: {timeout: 5m}
output: {topic: detections.fused}
