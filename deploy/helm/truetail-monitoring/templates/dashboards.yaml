{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboards
  labels: {{ toJson .Values.dashboards.labels }}
data:
  {{- /* Grafana's sidecar puts the files of all ConfigMaps into one folder, so the names must be our own. */}}
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  truetail-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
