apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: truetail
spec:
  selector:
    matchLabels: {sidecar: truetail}
  # One job for each service, named by this label of its pods.
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [sidecar]
  podMetricsEndpoints:
    - port: truetail-admin
      interval: 15s
