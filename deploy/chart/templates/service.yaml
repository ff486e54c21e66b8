apiVersion: v1
kind: Service
metadata:
  {{- include "streamfuse.metadata" (list . dict) | nindent 2 }}
spec:
  clusterIP: None
  {{- /* A pod that is out of the group must still be scraped. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "streamfuse.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.settings.http.port }}, targetPort: http}
