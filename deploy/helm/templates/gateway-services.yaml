{{- $service := .Values.gateway.service -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "varve.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- range $field, $value := pick $service "externalTrafficPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- if $value }}{{ dict $field $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  selector:
    {{- include "varve.selector" (list . "gateway") | nindent 4 }}
  ports:
    {{- $scheme := include "varve.gateway.scheme" . }}
    - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: {{ $service.port }}, targetPort: api}
---
# Metrics need no key, so they stay off the Service that a load balancer may publish.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "varve.gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "varve.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
