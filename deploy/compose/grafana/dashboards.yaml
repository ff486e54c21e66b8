apiVersion: 1
providers:
  - name: streamfuse
    type: file
    options: {path: /dashboards}
