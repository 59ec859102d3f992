{{/* Names, labels and addresses. A template that takes a list takes the root context first. */}}

{{/* At most 40 characters, which leaves room for every suffix and for the hash in a StatefulSet's pod labels. */}}
{{- define "varve.fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (contains "varve" $name) }}{{ $name = printf "%s-varve" $name }}{{ end -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "varve-%s" $name }}{{ end -}}
{{- if gt (len $name) 40 }}{{ $name = printf "%s-varve-%s" (trunc 25 $name) (sha256sum .Release.Name | trunc 8) }}{{ end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{- define "varve.node.name" }}{{ include "varve.fullname" . }}-node{{ end }}
{{- define "varve.gateway.name" }}{{ include "varve.fullname" . }}-gateway{{ end }}

{{/* (list $ "node" or "gateway") */}}
{{- define "varve.serviceAccountName" -}}
{{- $ := first . }}{{ $component := last . -}}
{{- (get $.Values $component).serviceAccount.existingName | default (printf "%s-%s" (include "varve.fullname" $) $component) -}}
{{- end }}

{{/* (list $ "cluster", "encryption" or "admin") */}}
{{- define "varve.secretName" -}}
{{- $ := first . }}{{ $which := last . -}}
{{- (get $.Values.secrets $which).existingSecret | default (printf "%s-%s" (include "varve.fullname" $) $which) -}}
{{- end }}

{{- define "varve.image" -}}
{{- $repository := required "image.repository is required: no image is published, so build one (docs/kubernetes.md)" .Values.image.repository -}}
{{- if .Values.image.digest }}{{ $repository }}@{{ .Values.image.digest }}
{{- else }}{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "varve.releaseSelector" -}}
app.kubernetes.io/name: varve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* (list $ component) */}}
{{- define "varve.selector" -}}
{{ include "varve.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list $ component extraLabels). No version is among them, so that a new chart alone restarts nothing. */}}
{{- define "varve.podLabels" -}}
{{- $ := first . -}}
{{- merge (include "varve.selector" (initial .) | fromYaml) (last . | default dict) ($.Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{/* (list $ component), or (list $ component extraLabels) */}}
{{- define "varve.labels" -}}
{{- $ := first . -}}
{{- $chart := dict "app.kubernetes.io/managed-by" $.Release.Service "app.kubernetes.io/version" $.Chart.AppVersion -}}
{{- $_ := set $chart "helm.sh/chart" (printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_") -}}
{{- $extra := ternary (last .) dict (eq (len .) 3) -}}
{{- merge (include "varve.selector" (slice . 0 2) | fromYaml) $chart ($extra | default dict) ($.Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{/* Short names, which every pod of the namespace resolves whatever the cluster's domain is. */}}
{{- define "varve.node.addresses" -}}
{{- $name := include "varve.node.name" . -}}
{{- range $ordinal := until (int .Values.node.replicas) -}}
{{- if $ordinal }},{{ end }}{{ $name }}-{{ $ordinal }}.{{ $name }}:7000
{{- end -}}
{{- end }}

{{- define "varve.gateway.host" }}{{ include "varve.fullname" . }}.{{ .Release.Namespace }}.svc{{ end }}
{{- define "varve.gateway.scheme" }}{{ if .Values.gateway.tls.existingSecret }}https{{ else }}http{{ end }}{{ end }}

{{/* Not empty if the first node's volume exists, from this installation or an earlier one. */}}
{{- define "varve.node.hasData" -}}
{{- if lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" (include "varve.node.name" .)) }}true{{ end -}}
{{- end }}
