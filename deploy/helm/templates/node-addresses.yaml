# Apart from the pods' template, so that scaling restarts none of the nodes that stay.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "varve.node.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
data:
  addresses: {{ include "varve.node.addresses" . }}
