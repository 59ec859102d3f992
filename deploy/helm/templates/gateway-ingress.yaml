{{- $ingress := .Values.gateway.ingress }}
{{- if $ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "varve.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "varve.fullname" $ }}
                port: {name: {{ include "varve.gateway.scheme" $ }}}
    {{- end }}
{{- end }}
