{{- if .Values.prometheusRule.enabled }}
{{- $wanted := .Values.prometheusRule }}
{{- $file := .Files.Get "files/rules.yaml" | replace `job="streamfuse"` (include "streamfuse.series" .) | fromYaml }}
{{- $unknown := $wanted.disabled }}
{{- range $group := $file.groups }}
  {{- $kept := list }}
  {{- range $group.rules }}
    {{- if .alert }}
      {{- $unknown = without $unknown .alert }}
      {{- $_ := mergeOverwrite .labels $wanted.alertLabels }}
      {{- if $wanted.runbookUrl }}
        {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $wanted.runbookUrl (lower .alert)) }}
      {{- end }}
    {{- end }}
    {{- if not (has .alert $wanted.disabled) }}
      {{- $kept = append $kept . }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}
  {{- fail (printf "prometheusRule.disabled: no alert is named %s; docs/runbook.md lists them" (first .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "streamfuse.metadata" (list . $wanted.labels) | nindent 2 }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}
