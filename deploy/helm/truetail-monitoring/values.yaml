# The labels by which your Prometheus selects PodMonitors and rules, such as {release: kube-prometheus-stack}.
labels: {}

podMonitor:
  enabled: true
  # One release then serves the whole cluster. Otherwise only the release's own namespace is scraped.
  allNamespaces: true

rules:
  enabled: true

dashboards:
  enabled: true
  # The labels by which Grafana's sidecar finds ConfigMaps.
  labels: {grafana_dashboard: "1"}
