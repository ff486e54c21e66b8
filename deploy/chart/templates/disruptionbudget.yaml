{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "streamfuse.metadata" (list . dict) | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- /* No pod is ready during a broker outage, which must not block a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "streamfuse.selector" . | nindent 6 }}
{{- end }}
