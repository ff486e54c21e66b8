global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: streamfuse
    static_configs:
      - targets: ["streamfuse:9464"]
