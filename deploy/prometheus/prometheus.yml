global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gatepost
    static_configs:
      - targets: [gatepost-1:8751, gatepost-2:8751]
