# An existing Deployment, with truetail added. The comments in shop.yaml mark its four changes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shop.yaml
components:
  - ../sidecar
  - ../monitoring
configMapGenerator:
  - name: shop-truetail
    files: [truetail.toml]
images:
  - {name: truetail, newName: registry.example.com/truetail, newTag: 0.1.0}
