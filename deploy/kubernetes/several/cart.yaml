apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  labels: {sidecar: truetail}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cart}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cart}
    spec:
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: cart
          image: registry.example.com/cart:1.0.0
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - name: truetail
          configMap: {name: cart-truetail}
---
apiVersion: v1
kind: Service
metadata:
  name: cart
spec:
  selector: {app.kubernetes.io/name: cart}
  ports: [{name: http, port: 80, targetPort: 9980}]
