apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: {sidecar: truetail}
    spec:
      initContainers:
        - name: truetail
          image: truetail
          # A native sidecar: it starts before the application, and stops after it.
          restartPolicy: Always
          args: [--config, /etc/truetail/truetail.toml]
          env:
            - {name: TRUETAIL_LISTEN, value: ":9980"}
            - {name: TRUETAIL_ADMIN, value: ":9925"}
            # With this Secret, `truetail report` gets endpoints and ids from across the cluster. A port-forward needs none.
            - name: TRUETAIL_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: truetail-admin, key: token, optional: true}}
            - {name: TRUETAIL_LOG_FORMAT, value: json}
            # The application has stopped by then, so little is left to drain. One scrape interval follows.
            - {name: TRUETAIL_DRAIN_TIMEOUT, value: 3s}
            - {name: TRUETAIL_FINAL_SCRAPE, value: 15s}
          ports:
            - {name: truetail, containerPort: 9980}
            - {name: truetail-admin, containerPort: 9925}
          lifecycle:
            # SIGTERM comes only after the application has exited. Clients must be sent away while it still answers.
            preStop:
              exec: {command: [/truetail, pre-stop]}
          # Not /readyz: the application does not start until this passes.
          startupProbe:
            httpGet: {path: /healthz, port: 9925}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: 9925}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9925}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            # No CPU limit: throttling would add to every request in flight.
            requests: {cpu: 100m, memory: 32Mi}
            # truetail sheds requests before it reaches 80% of this.
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: truetail, mountPath: /etc/truetail, readOnly: true}
