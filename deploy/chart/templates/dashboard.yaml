{{- if .Values.dashboard.enabled }}
{{- $metadata := include "streamfuse.metadata" (list . .Values.dashboard.labels) | fromYaml }}
{{- $name := printf "%s/%s" .Release.Namespace $metadata.name }}
{{- /* Grafana needs a uid and a title of its own for each release's copy. */}}
{{- $own := dict "uid" (printf "streamfuse-%s" (sha256sum $name | trunc 12)) "title" (printf "streamfuse (%s)" $name) }}
{{- $dashboard := .Files.Get "files/dashboard.json" | replace `job=\"streamfuse\"` (include "streamfuse.series" . | replace `"` `\"`) | fromJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (printf "%s-dashboard" $metadata.name) "annotations" .Values.dashboard.annotations) $metadata | toYaml | nindent 2 }}
data:
  {{ $own.uid }}.json: {{ mergeOverwrite $dashboard $own | toJson | toJson }}
{{- end }}
