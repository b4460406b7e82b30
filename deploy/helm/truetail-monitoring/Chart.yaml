apiVersion: v2
name: truetail-monitoring
description: truetail's alerts, PodMonitor and dashboards, for the Prometheus Operator and Grafana
version: 0.1.0
appVersion: 0.1.0
