{{- $dashboard := .Values.metrics.dashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "varve.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "metrics" $dashboard.labels) | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  varve.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
