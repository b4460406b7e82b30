apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Release.Name }}
        {{- include "truetail.labels" .Values.truetail | nindent 8 }}
      annotations:
        {{- include "truetail.annotations" .Values.truetail | nindent 8 }}
    spec:
      # Room for the pause below, 20 s of the application's own shutdown, and truetail's 20 s.
      terminationGracePeriodSeconds: 45
      initContainers:
        {{- include "truetail.container" .Values.truetail | nindent 8 }}
      volumes:
        {{- include "truetail.volume" .Values.truetail | nindent 8 }}
      containers:
        - name: shop
          image: {{ .Values.image | quote }}
          lifecycle:
            # Keeps serving until load balancers have stopped sending.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
