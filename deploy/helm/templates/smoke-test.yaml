{{- $tls := .Values.gateway.tls }}
{{- $host := include "varve.gateway.host" . }}
{{- $port := .Values.gateway.service.port }}
{{- $admin := include "varve.secretName" (list . "admin") -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "varve.fullname" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "test" .Values.jobs.podLabels) | nindent 4 }}
  annotations:
    # The pod stays, for `helm test --logs`.
    {{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
    {{- merge $hook (.Values.jobs.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "varve.serviceAccountName" (list . "node") | quote }}
  {{- print (include "varve.pod" .) (include "varve.placement" .Values.jobs) | nindent 2 }}
  containers:
    - name: smoke-test
      {{- include "varve.container" (list . .Values.jobs) | nindent 6 }}
      args:
        - smoke-test
        - --timeout=2m
        {{- if $tls.hostname }}
        - --connect-to={{ $host }}:{{ $port }}
        {{- end }}
        {{- if $tls.privateCa }}
        - --ca-cert=/etc/varve/tls/ca.crt
        {{- end }}
      env:
        - name: VARVE_ENDPOINT
          value: {{ include "varve.gateway.scheme" . }}://{{ $tls.hostname | default $host }}:{{ $port }}
        {{- include "varve.secretEnv" (list "VARVE_ACCESS_KEY_ID" $admin "admin-access-key-id") | trim | nindent 8 }}
        {{- include "varve.secretEnv" (list "VARVE_SECRET_ACCESS_KEY" $admin "admin-secret-access-key") | trim | nindent 8 }}
  {{- if $tls.privateCa }}
      volumeMounts:
        - {name: tls, mountPath: /etc/varve/tls, readOnly: true}
  volumes:
    - name: tls
      secret:
        secretName: {{ quote $tls.existingSecret }}
        items: [{key: ca.crt, path: ca.crt}]
  {{- end }}
