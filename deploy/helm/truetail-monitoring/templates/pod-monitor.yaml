{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
spec:
  namespaceSelector: {any: {{ .Values.podMonitor.allNamespaces }}}
  {{- (.Files.Get "files/pod-monitor.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
