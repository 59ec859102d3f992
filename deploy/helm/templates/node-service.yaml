apiVersion: v1
kind: Service
metadata:
  name: {{ include "varve.node.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
spec:
  clusterIP: None
  # Nodes must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "varve.selector" (list . "node") | nindent 4 }}
  ports:
    - {name: grpc, port: 7000, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
