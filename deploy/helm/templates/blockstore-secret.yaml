{{- if .Values.blockstore.credentials }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "varve.fullname" . }}-blockstore
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
data:
  {{- range $variable, $value := .Values.blockstore.credentials }}
  {{ $variable }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
