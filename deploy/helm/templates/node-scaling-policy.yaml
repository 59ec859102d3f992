{{- if and .Values.membership.admissionPolicy (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
{{- $set := include "varve.node.name" . }}
{{- /* Neither part can hold a dot, so no two releases have the same name. */}}
{{- $name := printf "%s.%s" $set .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [statefulsets, statefulsets/scale]
        resourceNames: [{{ $set }}]
  variables:
    - name: wanted
      expression: "has(object.spec.replicas) ? object.spec.replicas : 0"
    # An upgrade changes the StatefulSet before this policy, so it is judged by its own annotation. A Scale has none.
    - name: declared
      expression: >-
        has(object.metadata.annotations) && 'varve/replicas' in object.metadata.annotations
        ? int(object.metadata.annotations['varve/replicas']) : {{ .Values.node.replicas }}
  validations:
    - expression: variables.wanted == 0 || variables.wanted == variables.declared
      reason: Forbidden
      message: >-
        Varve's nodes are the members of a Raft group, and scaling them by hand can lose its quorum.
        Change node.replicas with `helm upgrade`, which changes the members too, or without Helm follow "Scaling" in
        docs/kubernetes.md. By hand, {{ $set }} can only be stopped, with 0, and started again, with {{ .Values.node.replicas }}.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
