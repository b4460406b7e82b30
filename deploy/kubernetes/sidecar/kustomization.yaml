# Adds truetail to each Deployment that is labelled sidecar=truetail. Needs Kubernetes 1.29 or later.
# A Deployment that is also labelled truetail-settings=own brings a volume named truetail, with the file truetail.toml:
# see ../several. All others share the ConfigMap named truetail, and so its upstream: see ../example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, labelSelector: sidecar=truetail}
  - path: shared-settings.yaml
    target: {kind: Deployment, labelSelector: "sidecar=truetail,truetail-settings!=own"}
