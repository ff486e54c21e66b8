{{- if .Values.keda.enabled }}
{{- $kafka := .Values.settings.kafka }}
{{- $most := min .Values.keda.maxReplicas $kafka.shards }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "streamfuse.metadata" (list . dict) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "streamfuse.name" . | quote }}
  minReplicaCount: {{ min .Values.keda.minReplicas $most }}
  maxReplicaCount: {{ $most }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- /* Each step is a rebalance. Lag is near 0 whenever the replicas suffice, so shrink slowly. */}}
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies: [{type: Pods, value: 1, periodSeconds: 1800}]
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set keda.prometheus to Prometheus' address" .Values.keda.prometheus | quote }}
        threshold: {{ int64 .Values.keda.lagPerReplica | quote }}
        {{- /* Unless copartitioned, every replica counts all the input. */}}
        query: '{{ $kafka.copartitioned | default false | ternary "sum" "max" }}(sum by (instance) (streamfuse_lag_records{ {{- include "streamfuse.series" . -}} }))'
{{- end }}
