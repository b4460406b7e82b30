apiVersion: v2
name: shop
description: An application's chart, with truetail added
version: 1.0.0
kubeVersion: ">=1.30.0-0"
dependencies:
  - {name: truetail, version: 0.1.0, repository: "file://../truetail"}
