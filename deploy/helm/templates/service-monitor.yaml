{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "varve.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "metrics" $monitor.labels) | nindent 4 }}
spec:
  # Two Services have such a port, and their names become the label `job`.
  selector:
    matchLabels:
      {{- include "varve.releaseSelector" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $monitor.interval }}
{{- end }}
