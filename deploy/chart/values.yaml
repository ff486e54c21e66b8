# docs/deploy.md explains these. deploy/values.example.yaml is a start for your own.

image:
  repository: streamfuse
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""
replicas: 2

# The service's settings (docs/service.md), without `model` and without passwords.
settings:
  kafka:
    bootstrap_servers: ""
    shards: 12
  sources: {}
  output:
    topic: detections.fused
  http:
    port: 9464

# At most one of content, configMap and volume.
model:
  content: ""    # --set-file model.content=model.json
  configMap: ""  # the name of an existing one
  parts: 0       # with configMap, for a large model: as `streamfuse configmaps` says
  volume: {}     # any volume source, such as {persistentVolumeClaim: {claimName: models}}
  file: model.json

# Further models by name, each given as `model` is. An entry of settings.streams says `model: NAME`.
models: {}

# Existing Secrets, each mounted at /secrets/NAME.
secrets: []
env: []
envFrom: []

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

serviceAccountName: ""
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

disruptionBudget:
  enabled: true

serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  enabled: false
  labels: {}       # on the object, for Prometheus' ruleSelector
  alertLabels: {}  # on every alert, for routing
  disabled: []     # names of alerts to leave out
  runbookUrl: ""   # where your copy of docs/runbook.md is served

dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

keda:
  enabled: false
  prometheus: ""  # such as http://prometheus-operated.monitoring:9090
  minReplicas: 1
  maxReplicas: 4  # never more than settings.kafka.shards
  lagPerReplica: 5000
