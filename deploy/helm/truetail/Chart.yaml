apiVersion: v2
name: truetail
description: Templates that add the truetail latency sidecar to a chart's pods
type: library
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
