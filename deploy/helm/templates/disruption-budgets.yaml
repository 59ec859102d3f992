{{- if .Values.node.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "varve.node.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
spec:
  # Not maxUnavailable, which would count from the pods that are left if some were scaled away by hand.
  minAvailable: {{ sub .Values.node.replicas 1 }}
  selector:
    matchLabels:
      {{- include "varve.selector" (list . "node") | nindent 6 }}
{{- end }}
{{- if .Values.gateway.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "varve.gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.gateway.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "varve.selector" (list . "gateway") | nindent 6 }}
{{- end }}
