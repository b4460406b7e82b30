apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {sidecar: truetail} # 1. Asks for the sidecar.
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
    spec:
      # 2. Room for the pause below, 20 s of the application's own shutdown, and truetail's 20 s.
      terminationGracePeriodSeconds: 45
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0
          lifecycle:
            # Keeps serving until load balancers have stopped sending. Needs Kubernetes 1.30 or later.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        # 3. truetail's settings for this service.
        - name: truetail
          configMap: {name: shop-truetail}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app.kubernetes.io/name: shop}
  ports:
    # 4. truetail's port, by number: not every version finds a sidecar's port by its name.
    - {name: http, port: 80, targetPort: 9980}
