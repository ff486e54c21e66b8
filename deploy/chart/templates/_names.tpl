{{- define "streamfuse.name" -}}
{{- $name := ternary .Release.Name (printf "%s-streamfuse" .Release.Name) (contains "streamfuse" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "streamfuse.selector" -}}
app.kubernetes.io/name: streamfuse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamfuse.labels" -}}
{{ include "streamfuse.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root context, and labels to add. */}}
{{- define "streamfuse.metadata" -}}
{{- $root := first . -}}
name: {{ include "streamfuse.name" $root | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "streamfuse.labels" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end }}

{{/* The labels that a ServiceMonitor gives this release's series. */}}
{{- define "streamfuse.series" -}}
job="{{ include "streamfuse.name" . }}", namespace="{{ .Release.Namespace }}"
{{- end }}
