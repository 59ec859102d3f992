{{- $rule := .Values.metrics.prometheusRule }}
{{- if $rule.enabled }}
{{- $selector := printf `job=~"%s-(node|gateway)",namespace="%s"` (include "varve.fullname" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "varve.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "metrics" $rule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".*varve.*"` $selector | nindent 2 }}
{{- end }}
