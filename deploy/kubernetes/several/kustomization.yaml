# Two Deployments in one build, each with its own upstream and routes. ../example explains the rest of their changes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cart.yaml
  - search.yaml
components:
  - ../sidecar
  - ../monitoring
configMapGenerator:
  - {name: cart-truetail, files: [truetail.toml=cart.toml]}
  - {name: search-truetail, files: [truetail.toml=search.toml]}
images:
  - {name: truetail, newName: registry.example.com/truetail, newTag: 0.1.0}
