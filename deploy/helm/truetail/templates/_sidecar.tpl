{{/* Each of these takes the sidecar's values, such as .Values.truetail. */}}

{{/* For the pod's labels. The PodMonitor selects by this one. */}}
{{- define "truetail.labels" -}}
sidecar: truetail
{{- end }}

{{/*
For the pod's annotations. The settings are part of the pod, so a change rolls the pods, and a rollback restores them.
*/}}
{{- define "truetail.annotations" -}}
truetail/settings: {{ .settings | toJson }}
{{- end }}

{{/* For the pod's volumes. */}}
{{- define "truetail.volume" -}}
- name: truetail
  downwardAPI:
    items:
      - path: truetail.toml
        fieldRef: {fieldPath: "metadata.annotations['truetail/settings']"}
{{- end }}

{{/* For the pod's initContainers. As a native sidecar it starts before the application, and stops after it. */}}
{{- define "truetail.container" -}}
{{- $env := dict
  "TRUETAIL_UPSTREAM" (required "truetail.upstream must name the application's port" .upstream | toString)
  "TRUETAIL_TRUSTED_PROXIES" (join "," .trustedProxies | required "truetail.trustedProxies must name your ingress's addresses, private or none")
  "TRUETAIL_LISTEN" (printf ":%v" .port)
  "TRUETAIL_ADMIN" (printf ":%v" .adminPort)
  "TRUETAIL_SERIES" .series
  "TRUETAIL_LOG_FORMAT" "json"
  "TRUETAIL_DRAIN_TIMEOUT" "3s"
  "TRUETAIL_FINAL_SCRAPE" "15s"
-}}
- name: truetail
  image: {{ required "truetail.image must name the image that you have pushed" .image | toJson }}
  restartPolicy: Always
  args: [--config, /etc/truetail/truetail.toml]
  env:
    {{- range $name, $value := mergeOverwrite $env .env }}
    - {name: {{ toJson $name }}, value: {{ toJson $value }}}
    {{- end }}
    {{- if not (hasKey .env "TRUETAIL_ADMIN_TOKEN") }}
    - name: TRUETAIL_ADMIN_TOKEN
      valueFrom: {secretKeyRef: {name: {{ toJson .adminTokenSecret }}, key: token, optional: true}}
    {{- end }}
  ports:
    - {name: truetail, containerPort: {{ .port }}}
    - {name: truetail-admin, containerPort: {{ .adminPort }}}
  lifecycle:
    preStop:
      exec: {command: [/truetail, pre-stop]}
  startupProbe:
    httpGet: {path: /healthz, port: {{ .adminPort }}}
    periodSeconds: 1
    failureThreshold: 30
  livenessProbe:
    httpGet: {path: /healthz, port: {{ .adminPort }}}
    timeoutSeconds: 5
  readinessProbe:
    httpGet: {path: /readyz, port: {{ .adminPort }}}
    periodSeconds: 5
    timeoutSeconds: 3
  resources: {{ toJson .resources }}
  securityContext:
    runAsNonRoot: true
    {{- with .runAsUser }}
    runAsUser: {{ int64 . }}
    {{- end }}
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: truetail, mountPath: /etc/truetail, readOnly: true}
    {{- range .volumeMounts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
