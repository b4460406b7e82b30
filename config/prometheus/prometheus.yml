# For Prometheus 3, started with --enable-feature=native-histograms,exemplar-storage.
# docs/prometheus.md says what differs in other versions.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # With the URL at which your team reads docs/runbook.md, each alert links to its own section.
  # external_labels: {truetail_runbook: "https://wiki.example.com/truetail/runbook"}

rule_files: [rules.yml]

scrape_configs:
  - job_name: demo # one job for each service
    always_scrape_classic_histograms: true
    static_configs:
      - targets: ["truetail:9925"]
        labels: {sidecar: truetail}
