# Keeps the pods of the example at 70% of their knee. KEDA divides the sum of their loads by the threshold.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop
spec:
  scaleTargetRef: {name: shop}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: job:truetail_load:sum{namespace="default", job="shop"}
        threshold: "0.7"
        # Without this, a Prometheus that has lost the pods would read as no load, and scale them in.
        ignoreNullValues: "false"
