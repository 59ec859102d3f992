{{- $gateway := .Values.gateway -}}

{{- define "varve.gateway.env" }}
{{- $admin := include "varve.secretName" (list . "admin") }}
{{- $oidc := .Values.gateway.oidc }}
{{- include "varve.cluster.env" . }}
{{- include "varve.blockstore.env" . }}
{{- include "varve.secretEnv" (list "VARVE_ENCRYPTION_SECRET" (include "varve.secretName" (list . "encryption")) "encryption-secret") }}
{{- include "varve.secretEnv" (list "VARVE_OTHER_ENCRYPTION_SECRET" .Values.secrets.encryption.otherSecret "encryption-secret") }}
{{- include "varve.secretEnv" (list "VARVE_ADMIN_ACCESS_KEY_ID" $admin "admin-access-key-id") }}
{{- include "varve.secretEnv" (list "VARVE_ADMIN_SECRET_ACCESS_KEY" $admin "admin-secret-access-key") }}
{{- include "varve.env" (dict "VARVE_OIDC_ISSUER" $oidc.issuer "VARVE_OIDC_CLIENT_ID" $oidc.clientId) }}
{{- include "varve.secretEnv" (list "VARVE_OIDC_CLIENT_SECRET" $oidc.existingSecret "oidc-client-secret") }}
{{- include "varve.telemetry.env" . }}
{{- include "varve.settingsEnv" .Values.gateway.settings }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "varve.gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "gateway") | nindent 4 }}
spec:
  {{- if .Values.restore.enabled }}
  replicas: 0
  {{- else if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- toYaml $gateway.rollingUpdate | nindent 6 }}
  selector:
    matchLabels:
      {{- include "varve.selector" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "varve.podLabels" (list . "gateway" $gateway.podLabels) | nindent 8 }}
      # Variables are read at the start, so a change in where these come from must replace the pods.
      annotations:
        {{- $annotations := dict "varve/nodes" (toString .Values.node.replicas) }}
        {{- with .Values.blockstore.credentials }}
        {{- $_ := set $annotations "varve/credentials-checksum" (toJson . | sha256sum) }}
        {{- end }}
        {{- merge $annotations ($gateway.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "varve.serviceAccountName" (list . "gateway") | quote }}
      terminationGracePeriodSeconds: {{ add $gateway.shutdown.delaySeconds $gateway.shutdown.timeoutSeconds 10 }}
      {{- include "varve.pod" . | nindent 6 }}
      {{- print (include "varve.spread" (list . "gateway")) (include "varve.placement" $gateway) | trim | nindent 6 }}
      containers:
        - name: gateway
          {{- include "varve.container" (list . $gateway) | nindent 10 }}
          args:
            - gateway
            - --listen={{ .Values.listenAddress }}:8000
            - --shutdown-delay={{ $gateway.shutdown.delaySeconds }}s
            - --shutdown-timeout={{ $gateway.shutdown.timeoutSeconds }}s
            {{- if $gateway.tls.existingSecret }}
            - --tls-cert=/etc/varve/tls/tls.crt
            - --tls-key=/etc/varve/tls/tls.key
            {{- end }}
            {{- if $gateway.diskCache.enabled }}
            - --tree-cache-dir=/var/cache/varve/trees
            - --tree-cache-disk-mib={{ int $gateway.diskCache.sizeMiB }}
            {{- end }}
            {{- include "varve.telemetry.args" . | trim | nindent 12 }}
            {{- if .Values.logging.requests }}
            - --log-requests
            {{- end }}
          env:
            {{- include "varve.withExtraEnv" (list (include "varve.gateway.env" .) $gateway.extraEnv) | nindent 12 }}
          {{- with include "varve.blockstore.envFrom" . }}{{ trim . | nindent 10 }}{{ end }}
          ports:
            - {name: api, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
          {{- include "varve.probes" $gateway | nindent 10 }}
          volumeMounts:
            {{- print (include "varve.cluster.volumeMounts" .) (include "varve.blockstore.volumeMounts" .) | trim | nindent 12 }}
            {{- if $gateway.tls.existingSecret }}
            - {name: tls, mountPath: /etc/varve/tls, readOnly: true}
            {{- end }}
            {{- if $gateway.diskCache.enabled }}
            - {name: cache, mountPath: /var/cache/varve}
            {{- end }}
            {{- with $gateway.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- print (include "varve.cluster.volumes" .) (include "varve.blockstore.volumes" .) | trim | nindent 8 }}
        {{- with $gateway.tls.existingSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- if $gateway.diskCache.enabled }}
        # Above the cache's own bound, because a pod that passes this one is evicted.
        - name: cache
          emptyDir:
            sizeLimit: {{ add 256 (div (mul $gateway.diskCache.sizeMiB 5) 4) }}Mi
        {{- end }}
        {{- with $gateway.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
