{{- define "streamfuse.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- $kafka := $settings.kafka -}}
{{- if not (and $kafka.bootstrap_servers $settings.sources) -}}
  {{- $_ := required "set settings.kafka.bootstrap_servers and settings.sources" "" -}}
{{- end -}}
{{- if or ($kafka.sasl).password ($kafka.sasl).client_secret ($kafka.schema_registry).password (and (kindIs "map" $kafka.tls) $kafka.tls.key_password) -}}
  {{- fail "a password in settings.kafka would be stored in a ConfigMap; list its Secret in `secrets`, and set password_file, key_password_file or client_secret_file" -}}
{{- end -}}
{{- with include "streamfuse.modelPath" (list "model" .Values.model "model.json" "/models") -}}
  {{- $_ := set $settings "model" . -}}
{{- end -}}
{{- $paths := dict -}}
{{- $bytes := len .Values.model.content -}}
{{- range $name, $model := .Values.models -}}
  {{- $path := include "streamfuse.modelPath" (list (print "models." $name) $model (printf "model-%s.json" $name) (print "/stream-models/" $name)) -}}
  {{- $_ := set $paths $name (required (printf "give one of models.%s.content, .configMap and .volume" $name) $path) -}}
  {{- $bytes = add $bytes (len ($model.content | default "")) -}}
{{- end -}}
{{- if gt (int $bytes) 1040000 -}}
  {{- fail "the models' content is too large for one ConfigMap; see `streamfuse configmaps`" -}}
{{- end -}}
{{- $patterns := list -}}
{{- range $pattern, $entry := $settings.streams -}}
  {{- $patterns = append $patterns (printf "%04d%s" (sub 9999 (len $pattern)) $pattern) -}}
  {{- $model := toString ($entry.model | default "") -}}
  {{- if hasKey $paths $model -}}
    {{- $_ := set $entry "model" (get $paths $model) -}}
  {{- else if eq $model "none" -}}
    {{- $_ := set $entry "model" nil -}}
  {{- else if and $model (not (hasPrefix "/" $model)) -}}
    {{- fail (printf "settings.streams.%s.model: %q is no key of `models`, absolute path or `none`" $pattern $model) -}}
  {{- end -}}
{{- end -}}
{{- if eq (toString $settings.http.live) "false" -}}
  {{- $_ := set $settings.http "live" "off" -}}
{{- end -}}
{{- include "streamfuse.refuseBooleans" (list "settings" $settings) -}}
{{- toYaml (omit $settings "streams") -}}
{{- /* Helm forgets the order of keys, and the first pattern that fits wins: so, the longest first. */ -}}
{{- if $patterns }}
streams:
  {{- range sortAlpha $patterns }}
  {{- $pattern := substr 4 -1 . }}
  {{- dict $pattern (get $settings.streams $pattern) | toYaml | nindent 2 }}
  {{- end }}
{{- end -}}
{{- end }}

{{/* Takes a model's key in the values, its values, its file if it has content, and its mount. */}}
{{- define "streamfuse.modelPath" -}}
{{- $key := index . 0 -}}
{{- $file := index . 2 -}}
{{- $mount := index . 3 -}}
{{- with index . 1 -}}
  {{- if gt (list .content .configMap .volume | compact | len) 1 -}}
    {{- fail (printf "give only one of %s.content, %s.configMap and %s.volume" $key $key $key) -}}
  {{- else if gt (len (.content | default "")) 1040000 -}}
    {{- fail (printf "%s.content is too large for a ConfigMap; `streamfuse configmaps` cuts it into several" $key) -}}
  {{- else if .parts -}}
    {{- $_ := required (printf "%s.parts needs %s.configMap" $key $key) .configMap -}}
    {{- $mount -}}
  {{- else if .content -}}
    {{- $file -}}
  {{- else if or .configMap .volume -}}
    {{- printf "%s/%s" $mount (.file | default "model.json") -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* The source of the volume that holds a model. */}}
{{- define "streamfuse.modelVolume" -}}
{{- if .volume -}}
{{- toYaml .volume -}}
{{- else if .parts -}}
projected:
  sources:
    {{- range until (int .parts) }}
    - configMap: {name: {{ printf "%s-%d" $.configMap . | quote }}}
    {{- end }}
{{- else -}}
configMap: {name: {{ quote .configMap }}}
{{- end -}}
{{- end }}

{{/*
Helm reads YAML 1.1, where a bare no, on or y is a boolean, and its spelling is lost before a
template sees it. Takes a path and its value.
*/}}
{{- define "streamfuse.refuseBooleans" -}}
{{- $path := first . -}}
{{- $value := last . -}}
{{- $switches := `^settings\.(kafka\.(copartitioned|tls)|output\.(offsets|redact)|(streams\..+\.)?(fusion\.(carry|smooth)|sources\..+\.(muted|shadow|normalised|tiled|reference)))$` -}}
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
{{- $fixed := pick .Values.settings "kafka" "http" "log" -}}
{{- $_ := set $fixed "output" (pick .Values.settings.output "topic" "format") -}}
{{- list $topics $fixed | toJson | sha256sum -}}
{{- end }}
