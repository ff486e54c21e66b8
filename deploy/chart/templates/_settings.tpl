{{- define "streamfuse.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- $kafka := $settings.kafka -}}
{{- if not (and $kafka.bootstrap_servers $settings.sources) -}}
  {{- $_ := required "set settings.kafka.bootstrap_servers and settings.sources" "" -}}
{{- end -}}
{{- if or ($kafka.sasl).password (and (kindIs "map" $kafka.tls) $kafka.tls.key_password) -}}
  {{- fail "a password in settings.kafka would be stored in a ConfigMap; list its Secret in `secrets`, and set password_file or key_password_file" -}}
{{- end -}}
{{- with .Values.model -}}
  {{- if gt (list .content .configMap .volume | compact | len) 1 -}}
    {{- fail "give only one of model.content, model.configMap and model.volume" -}}
  {{- else if .content -}}
    {{- $_ := set $settings "model" "model.json" -}}
  {{- else if or .configMap .volume -}}
    {{- $_ := set $settings "model" (printf "/models/%s" .file) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{/* Of the settings that need a restart. A running pod applies the others by itself. */}}
{{- define "streamfuse.checksum" -}}
{{- $topics := dict -}}
{{- range $name, $source := .Values.settings.sources -}}
  {{- $_ := set $topics $name $source.topic -}}
{{- end -}}
{{- list $topics (pick .Values.settings "kafka" "output" "http" "log") | toJson | sha256sum -}}
{{- end }}
