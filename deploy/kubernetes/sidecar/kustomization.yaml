# Adds truetail to each Deployment that is labelled sidecar=truetail. Needs Kubernetes 1.29 or later.
# Each brings a volume named truetail, with the file truetail.toml: see ../example and ../several.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, labelSelector: sidecar=truetail}
