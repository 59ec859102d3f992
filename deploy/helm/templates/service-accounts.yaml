{{- /* Two, so that the nodes never get the gateways' rights to the blockstore. */}}
{{- range $component := list "node" "gateway" }}
{{- $account := (get $.Values $component).serviceAccount }}
{{- if not $account.existingName }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "varve.serviceAccountName" (list $ $component) }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list $ $component) | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
