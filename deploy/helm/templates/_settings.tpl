{{/*
Varve's settings. What operators' commands need too is a variable, so that `kubectl exec` inherits it. What only the
server should see is an argument. Each template gives list items, every one after a line break of its own.
*/}}

{{/* Takes a map of variables, and leaves out the empty ones. */}}
{{- define "varve.env" -}}
{{- range $name, $value := . }}
{{- if $value }}
- name: {{ $name }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* (list variable secret key). Nothing, without a Secret. */}}
{{- define "varve.secretEnv" -}}
{{- if index . 1 }}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ last . }}}
{{- end }}
{{- end }}

{{/* Takes a map of flags. Numbers go through JSON, because Go would print a million as 1e+06. */}}
{{- define "varve.settingsEnv" -}}
{{- range $flag, $value := . }}
{{- $text := $value }}
{{- if kindIs "slice" $value }}{{ $text = join "," $value }}
{{- else if not (kindIs "string" $value) }}{{ $text = toJson $value }}
{{- end }}
{{- include "varve.env" (dict (printf "VARVE_%s" ($flag | upper | replace "-" "_")) $text) }}
{{- end }}
{{- end }}

{{/* What it takes to call the nodes. */}}
{{- define "varve.cluster.env" }}
- name: VARVE_NODES
  valueFrom:
    configMapKeyRef: {name: {{ include "varve.node.name" . }}, key: addresses}
{{- include "varve.secretEnv" (list "VARVE_CLUSTER_SECRET" (include "varve.secretName" (list . "cluster")) "cluster-secret") }}
{{- if .Values.grpcTls.enabled }}
{{- include "varve.env" (dict
  "VARVE_GRPC_TLS_CERT" "/etc/varve/grpc-tls/tls.crt"
  "VARVE_GRPC_TLS_KEY" "/etc/varve/grpc-tls/tls.key"
  "VARVE_GRPC_TLS_CA" "/etc/varve/grpc-tls/ca.crt"
  "VARVE_GRPC_TLS_NAME" .Values.grpcTls.name) }}
{{- end }}
{{- end }}

{{- define "varve.cluster.volumeMounts" }}
- {name: tmp, mountPath: /tmp}
{{- if .Values.grpcTls.enabled }}
- {name: grpc-tls, mountPath: /etc/varve/grpc-tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "varve.cluster.volumes" }}
- name: tmp
  emptyDir: {}
{{- if .Values.grpcTls.enabled }}
- name: grpc-tls
  secret:
    secretName: {{ .Values.grpcTls.existingSecret | default (printf "%s-grpc-tls" (include "varve.fullname" .)) | quote }}
{{- end }}
{{- end }}

{{/* What it takes to reach the blockstore. */}}
{{- define "varve.blockstore.env" }}
{{- with .Values.blockstore }}
{{- include "varve.env" (dict
  "VARVE_BLOCKSTORE" (required "blockstore.url is required, such as s3://bucket/prefix" .url)
  "VARVE_ALLOWED_LOCATIONS" (join "," .allowedLocations)
  "VARVE_S3_ENCRYPTION" .s3.encryption
  "AWS_REGION" .s3.region
  "AWS_ENDPOINT_URL" .s3.endpoint
  "GOOGLE_APPLICATION_CREDENTIALS" (and .gcs.existingSecret "/etc/varve/gcs/key.json")
  "AZURE_STORAGE_ACCOUNT_NAME" .azure.account
  "AZURE_STORAGE_ENDPOINT" .azure.endpoint) }}
{{- end }}
{{- end }}

{{/* The whole field, or nothing. */}}
{{- define "varve.blockstore.envFrom" }}
{{- $sources := list }}
{{- $own := ternary "" (printf "%s-blockstore" (include "varve.fullname" .)) (empty .Values.blockstore.credentials) }}
{{- range compact (list .Values.blockstore.existingSecret $own) }}
{{- $sources = append $sources (dict "secretRef" (dict "name" .)) }}
{{- end }}
{{- with concat $sources (.Values.gateway.extraEnvFrom | default list) }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "varve.blockstore.volumeMounts" }}
{{- if .Values.blockstore.gcs.existingSecret }}
- {name: gcs, mountPath: /etc/varve/gcs, readOnly: true}
{{- end }}
{{- if .Values.blockstore.existingClaim }}
- {name: blockstore, mountPath: {{ trimPrefix "file://" .Values.blockstore.url | quote }}}
{{- end }}
{{- end }}

{{- define "varve.blockstore.volumes" }}
{{- with .Values.blockstore.gcs.existingSecret }}
- name: gcs
  secret:
    secretName: {{ quote . }}
{{- end }}
{{- with .Values.blockstore.existingClaim }}
- name: blockstore
  persistentVolumeClaim:
    claimName: {{ quote . }}
{{- end }}
{{- end }}

{{/* Metrics, logs and traces, for both kinds of server. */}}
{{- define "varve.telemetry.args" }}
- --metrics-listen={{ .Values.listenAddress }}:9090
- --log-format={{ .Values.logging.format }}
{{- with .Values.tracing }}
{{- if .endpoint }}
- {{ printf "--otlp-endpoint=%s" .endpoint | quote }}
- --otlp-protocol={{ .protocol }}
{{- if not (kindIs "invalid" .sampleRatio) }}
- --trace-sample-ratio={{ .sampleRatio }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "varve.telemetry.env" }}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- include "varve.env" (dict "VARVE_LOG" .Values.logging.filter) }}
{{- if .Values.tracing.endpoint }}
{{- include "varve.env" (dict "OTEL_RESOURCE_ATTRIBUTES" (printf "k8s.namespace.name=%s,k8s.pod.name=$(POD_NAME)" .Release.Namespace)) }}
{{- include "varve.secretEnv" (list "OTEL_EXPORTER_OTLP_HEADERS" .Values.tracing.existingSecret "otlp-headers") }}
{{- end }}
{{- end }}

{{/* (list variables extraEnv). The user's replace the chart's: Kubernetes cannot patch a list with a name in it twice. */}}
{{- define "varve.withExtraEnv" -}}
{{- $replaced := list }}{{ $all := list -}}
{{- range last . }}{{ $replaced = append $replaced .name }}{{ end -}}
{{- range first . | fromYamlArray }}{{ if not (has .name $replaced) }}{{ $all = append $all . }}{{ end }}{{ end -}}
{{- concat $all (last . | default list) | toYaml -}}
{{- end }}
