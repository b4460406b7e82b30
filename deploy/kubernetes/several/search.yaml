apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  labels: {sidecar: truetail}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: search}
  template:
    metadata:
      labels: {app.kubernetes.io/name: search}
    spec:
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: search
          image: registry.example.com/search:1.0.0
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - name: truetail
          configMap: {name: search-truetail}
---
apiVersion: v1
kind: Service
metadata:
  name: search
spec:
  selector: {app.kubernetes.io/name: search}
  ports: [{name: http, port: 80, targetPort: 9980}]
