kafka:
  bootstrap_servers: kafka:9092
sources:
  careful: {topic: detections.careful, muted: false}
  eager: {topic: detections.eager, muted: false}
  margin: {topic: detections.margin, muted: false}
output: {topic: detections.fused}
model: /models/model.json
metrics: {streams: ["*"]}
# A published port does not arrive by loopback. Compose publishes it on the host's loopback only.
http: {live: open}
