apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "streamfuse.metadata" (list . dict) | nindent 2 }}
data:
  streamfuse.yaml: |
    {{- include "streamfuse.settings" . | nindent 4 }}
  {{- with .Values.model.content }}
  model.json: {{ toJson . }}
  {{- end }}
  {{- range $name, $model := .Values.models }}
  {{- with $model.content }}
  model-{{ $name }}.json: {{ toJson . }}
  {{- end }}
  {{- end }}
