# Keeps the pods of the example at 70% of their knee. It needs prometheus-adapter, with prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Pods
      pods:
        metric: {name: truetail_load}
        target: {type: AverageValue, averageValue: 700m}
