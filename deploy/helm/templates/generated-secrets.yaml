{{- /*
Each Secret is made once, and from then on rendered from what the cluster holds. It is immutable, so a tool that renders
without the cluster fails to apply its fresh random values instead of replacing the real ones. One that existingSecret
has superseded stays in the release until it is deleted: Helm 3 cannot roll back to an object that it kept but let go.
*/}}
{{- $existing := dict
  "admin" .Values.secrets.admin.existingSecret
  "cluster" .Values.secrets.cluster.existingSecret
  "encryption" .Values.secrets.encryption.existingSecret
  "grpc-tls" .Values.grpcTls.existingSecret }}
{{- range $which, $given := $existing }}
{{- $name := printf "%s-%s" (include "varve.fullname" $) $which }}
{{- $needed := and (not $given) (or (ne $which "grpc-tls") $.Values.grpcTls.enabled) }}
{{- $live := lookup "v1" "Secret" $.Release.Namespace $name }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name }}
{{- if or $needed $ours }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list $ "secret") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  {{- if $live }}
  {{- toYaml $live.data | nindent 2 }}
  {{- else if eq $which "admin" }}
  admin-access-key-id: {{ printf "VARVE%s" (randAlphaNum 15 | upper) | b64enc | quote }}
  admin-secret-access-key: {{ randAlphaNum 40 | b64enc | quote }}
  {{- else if eq $which "grpc-tls" }}
  {{- /* Nothing renews it, and the authority's key is thrown away, so it lasts as a secret does: until it is replaced. */}}
  {{- $authority := genCA (printf "%s authority" (include "varve.fullname" $)) 36500 }}
  {{- $certificate := genSignedCert "varve" nil (list $.Values.grpcTls.name) 36500 $authority }}
  ca.crt: {{ b64enc $authority.Cert | quote }}
  tls.crt: {{ b64enc $certificate.Cert | quote }}
  tls.key: {{ b64enc $certificate.Key | quote }}
  {{- else }}
  {{ $which }}-secret: {{ randAlphaNum 64 | b64enc | quote }}
  {{- end }}
{{- end }}
{{- end }}
