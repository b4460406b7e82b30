# For Prometheus 3.8 or later, started with --enable-feature=exemplar-storage.
# docs/prometheus.md says what differs in other versions.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
  # With the URL at which your team reads docs/runbook.md, each alert links to its own section.
  # external_labels: {truetail_runbook: "https://wiki.example.com/truetail/runbook"}

rule_files: [rules.yml]

scrape_configs:
  - job_name: demo # one job for each service
    scrape_native_histograms: true
    always_scrape_classic_histograms: true
    # Exemplars hold trace ids, so beyond loopback they need truetail's admin_token:
    # authorization: {credentials_file: /etc/prometheus/truetail-token}
    static_configs:
      - targets: ["truetail:9925"]
        labels: {sidecar: truetail}
