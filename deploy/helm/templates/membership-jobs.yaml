{{- /*
Members leave before their pods do, and join after their pods have come. Both Jobs find the cluster through the
ConfigMap of addresses, which for the first one is still the old one.
*/}}
{{- if .Values.membership.hooks }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace (include "varve.node.name" .) }}
{{- $shrinks := or (not $live) (gt (dig "data" "addresses" "" $live | splitList "," | len) (int .Values.node.replicas)) }}
{{- /* A rollback runs the hooks as they were rendered for its target, when the count before it was not known. */}}
{{- $before := ternary "pre-upgrade,pre-rollback" "pre-rollback" $shrinks }}
{{- /* The volumes of an earlier installation may hold another number of members. */}}
{{- $after := printf "%spost-upgrade,post-rollback" (and (include "varve.node.hasData" .) "post-install,") }}
{{- range $job, $events := dict "remove-members" $before "set-members" $after }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "varve.fullname" $ }}-{{ $job }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list $ "membership") | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # The command retries by itself, and a refusal should reach the user at once.
  backoffLimit: 0
  # A pod that starts long after Helm gave up would act on a list that nobody wants any more.
  activeDeadlineSeconds: {{ add $.Values.membership.timeoutSeconds 60 }}
  template:
    metadata:
      labels:
        {{- include "varve.podLabels" (list $ "membership" $.Values.jobs.podLabels) | nindent 8 }}
      {{- with $.Values.jobs.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "varve.serviceAccountName" (list $ "node") | quote }}
      {{- print (include "varve.pod" $) (include "varve.placement" $.Values.jobs) | nindent 6 }}
      containers:
        - name: {{ $job }}
          {{- include "varve.container" (list $ $.Values.jobs) | nindent 10 }}
          args:
            - cluster
            - set-members
            - {{ include "varve.node.addresses" $ }}
            - --timeout={{ $.Values.membership.timeoutSeconds }}s
            {{- if eq $job "remove-members" }}
            - --remove-only
            {{- end }}
          env:
            {{- include "varve.cluster.env" $ | trim | nindent 12 }}
          volumeMounts:
            {{- include "varve.cluster.volumeMounts" $ | trim | nindent 12 }}
      volumes:
        {{- include "varve.cluster.volumes" $ | trim | nindent 8 }}
{{- end }}
{{- end }}
