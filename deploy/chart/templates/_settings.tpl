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
  {{- else if gt (len .content) 1040000 -}}
    {{- fail "model.content is too large for a ConfigMap; `streamfuse configmaps` cuts it into several" -}}
  {{- else if .parts -}}
    {{- $_ := required "model.parts needs model.configMap" .configMap -}}
    {{- $_ := set $settings "model" "/models" -}}
  {{- else if .content -}}
    {{- $_ := set $settings "model" "model.json" -}}
  {{- else if or .configMap .volume -}}
    {{- $_ := set $settings "model" (printf "/models/%s" .file) -}}
  {{- end -}}
{{- end -}}
{{- if eq (toString $settings.http.live) "false" -}}
  {{- $_ := set $settings.http "live" "off" -}}
{{- end -}}
{{- include "streamfuse.refuseBooleans" (list "settings" $settings) -}}
{{- toYaml $settings -}}
{{- end }}

{{/*
Helm reads YAML 1.1, where a bare no, on or y is a boolean, and its spelling is lost before a
template sees it. Takes a path and its value.
*/}}
{{- define "streamfuse.refuseBooleans" -}}
{{- $path := first . -}}
{{- $value := last . -}}
{{- $switches := `^settings\.(kafka\.(copartitioned|tls)|fusion\.(carry|smooth)|sources\..+\.(muted|shadow|normalised))$` -}}
{{- if or (regexMatch `\.(true|false)$` $path) (and (kindIs "bool" $value) (not (regexMatch $switches $path))) -}}
  {{- fail (printf "%s: Helm reads a bare y, n, yes, no, on or off as true or false; put the word in quotes" $path) -}}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) -}}
  {{- range $key, $each := $value -}}
    {{- include "streamfuse.refuseBooleans" (list (printf "%s.%v" $path $key) $each) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Of the settings that need a restart. A running pod applies the others by itself. */}}
{{- define "streamfuse.checksum" -}}
{{- $topics := dict -}}
{{- range $name, $source := .Values.settings.sources -}}
  {{- $_ := set $topics $name $source.topic -}}
{{- end -}}
{{- list $topics (pick .Values.settings "kafka" "output" "http" "log") | toJson | sha256sum -}}
{{- end }}
