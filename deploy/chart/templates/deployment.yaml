apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "streamfuse.metadata" (list . dict) | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "streamfuse.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "streamfuse.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/settings" (include "streamfuse.checksum" .)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- /* A Service named streamfuse-... would set variables that look like settings. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $name := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $name }}
      {{- dict $name . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: streamfuse
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/streamfuse/streamfuse.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $name := list "env" "envFrom" "resources" "securityContext" }}
          {{- with get $.Values $name }}
          {{- dict $name . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.settings.http.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- /* Whole folders: a file mounted by subPath is never updated. */}}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamfuse, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if or .Values.model.configMap .Values.model.volume }}
            - {name: model, mountPath: /models, readOnly: true}
            {{- end }}
            {{- range $name, $model := .Values.models }}
            {{- if not $model.content }}
            - {name: model-{{ $name }}, mountPath: /stream-models/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- range $number, $name := .Values.secrets }}
            - {name: secret-{{ $number }}, mountPath: "/secrets/{{ $name }}", readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "streamfuse.name" . | quote }}}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        {{- if or .Values.model.configMap .Values.model.volume }}
        - name: model
          {{- include "streamfuse.modelVolume" .Values.model | nindent 10 }}
        {{- end }}
        {{- range $name, $model := .Values.models }}
        {{- if not $model.content }}
        - name: model-{{ $name }}
          {{- include "streamfuse.modelVolume" $model | nindent 10 }}
        {{- end }}
        {{- end }}
        {{- range $number, $name := .Values.secrets }}
        - name: secret-{{ $number }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
