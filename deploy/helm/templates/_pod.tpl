{{/* The parts of a pod's spec that do not depend on which command it runs. */}}

{{- define "varve.pod" -}}
automountServiceAccountToken: false
{{- /* A Service named varve would set VARVE_PORT and the like, among Varve's own settings. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* (list $ values), with the values of node, gateway or jobs */}}
{{- define "varve.container" -}}
{{- $ := first . -}}
image: {{ include "varve.image" $ | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $.Values.containerSecurityContext | nindent 2 }}
resources:
  {{- toYaml (last .).resources | nindent 2 }}
{{- end }}

{{/* Takes the values of node or gateway. The probes use the metrics port, because the others may need TLS. */}}
{{- define "varve.probes" -}}
livenessProbe:
  httpGet: {path: /_health, port: metrics}
  {{- with .livenessProbe }}{{ toYaml . | nindent 2 }}{{ end }}
readinessProbe:
  httpGet: {path: /_ready, port: metrics}
  {{- with .readinessProbe }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Takes the values of node, gateway or jobs. */}}
{{- define "varve.placement" -}}
{{- range $field, $value := pick . "nodeSelector" "priorityClassName" "tolerations" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/*
(list $ "node" or "gateway"). Hosts are kept apart by anti-affinity and not by a second constraint, because the
scheduler applies no constraint at all to a host that lacks the label of one, as where there are no zones.
*/}}
{{- define "varve.spread" -}}
{{- $ := first . }}{{ $values := get $.Values (last .) -}}
{{- $selector := dict "matchLabels" (include "varve.selector" . | fromYaml) -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector -}}
{{- $affinity := deepCopy ($values.affinity | default dict) -}}
{{- if hasKey $affinity "podAntiAffinity" -}}
{{- else if eq $values.spread.hosts "required" -}}
{{- $_ := set $affinity "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term)) -}}
{{- else if eq $values.spread.hosts "preferred" -}}
{{- $weighted := dict "weight" 100 "podAffinityTerm" $term -}}
{{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $weighted)) -}}
{{- end -}}
{{- with $affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if ne $values.spread.zones "none" }}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: {{ ternary "DoNotSchedule" "ScheduleAnyway" (eq $values.spread.zones "required") }}
    labelSelector:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
