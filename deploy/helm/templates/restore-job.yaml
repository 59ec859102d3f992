{{- /* It reaches the blockstore as a gateway does: with the same account, labels, variables and volumes. */}}
{{- define "varve.restore.container" -}}
{{ include "varve.container" (list . .Values.jobs) }}
env:
  {{- $variables := print (include "varve.cluster.env" .) (include "varve.blockstore.env" .) }}
  {{- include "varve.withExtraEnv" (list $variables .Values.gateway.extraEnv) | nindent 2 }}
{{- include "varve.blockstore.envFrom" . }}
volumeMounts:
  {{- print (include "varve.cluster.volumeMounts" .) (include "varve.blockstore.volumeMounts" .) | trim | nindent 2 }}
  {{- with .Values.gateway.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- if .Values.restore.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "varve.fullname" . }}-restore
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "restore") | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- $labels := merge dict (.Values.jobs.podLabels | default dict) (.Values.gateway.podLabels | default dict) }}
        {{- include "varve.podLabels" (list . "restore" $labels) | nindent 8 }}
      {{- with merge dict (.Values.jobs.podAnnotations | default dict) (.Values.gateway.podAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "varve.serviceAccountName" (list . "gateway") | quote }}
      {{- print (include "varve.pod" .) (include "varve.placement" .Values.jobs) | nindent 6 }}
      initContainers:
        - name: restore
          args:
            - cluster
            - restore
            - --timeout={{ .Values.restore.timeoutSeconds }}s
            {{- with .Values.restore.backup }}
            - {{ printf "--backup=%s" . | quote }}
            {{- end }}
          {{- include "varve.restore.container" . | nindent 10 }}
      containers:
        - name: fsck
          args: [fsck]
          {{- include "varve.restore.container" . | nindent 10 }}
      volumes:
        {{- print (include "varve.cluster.volumes" .) (include "varve.blockstore.volumes" .) | trim | nindent 8 }}
        {{- with .Values.gateway.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
