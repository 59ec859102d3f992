{{- /* Refusals that the schema cannot make: those that compare two values, or a value with the cluster. */}}
{{- $gateway := .Values.gateway }}
{{- $resources := $gateway.resources | default dict }}
{{- $store := .Values.blockstore }}
{{- $set := include "varve.node.name" . }}
{{- $namespace := .Release.Namespace }}

{{- if $gateway.autoscaling.enabled }}
{{- if gt (int $gateway.autoscaling.minReplicas) (int $gateway.autoscaling.maxReplicas) }}
{{- fail "gateway.autoscaling.minReplicas is above gateway.autoscaling.maxReplicas" }}
{{- end }}
{{- if not (or (dig "requests" "cpu" "" $resources) (dig "limits" "cpu" "" $resources)) }}
{{- fail "gateway.autoscaling needs gateway.resources.requests.cpu, of which its target is a percentage" }}
{{- end }}
{{- end }}

{{- $limit := dig "limits" "memory" "" $resources | toString }}
{{- if regexMatch "^[0-9.]+[MG]i$" $limit }}
{{- $limitMiB := mulf (regexFind "^[0-9.]+" $limit) (ternary 1024 1 (hasSuffix "Gi" $limit)) | int }}
{{- $cacheMiB := get ($gateway.settings | default dict) "tree-cache-mib" | default 128 | int }}
{{- if ge $cacheMiB $limitMiB }}
{{- fail (printf "gateway.resources.limits.memory is %s, which a tree-cache-mib of %d would fill: allow %dMi" $limit $cacheMiB (add $cacheMiB 400)) }}
{{- end }}
{{- end }}

{{- if and (hasPrefix "az://" $store.url) (not (or $store.azure.account $store.existingSecret $store.credentials $gateway.extraEnv $gateway.extraEnvFrom)) }}
{{- fail "an az:// blockstore.url needs blockstore.azure.account" }}
{{- end }}

{{- if and $store.existingClaim (or $gateway.autoscaling.enabled (gt (int $gateway.replicas) 1)) }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" $namespace $store.existingClaim }}
{{- if and $claim (not (has "ReadWriteMany" $claim.spec.accessModes)) }}
{{- fail "blockstore.existingClaim is not ReadWriteMany, so several gateways cannot share it: set gateway.replicas=1, or use a bucket" }}
{{- end }}
{{- end }}

{{- $encryption := include "varve.secretName" (list . "encryption") }}
{{- if and (not .Values.secrets.encryption.existingSecret) (or .Values.restore.enabled (include "varve.node.hasData" .)) }}
{{- if not (lookup "v1" "Secret" $namespace $encryption) }}
{{- fail (printf "the Secret %s is missing, and a newly generated one could read no access key on the nodes' volumes or in a backup. Put the old encryption secret in a Secret, and name that in secrets.encryption.existingSecret. To start afresh instead, delete the volumes' claims (data-%s-*)" $encryption $set) }}
{{- end }}
{{- end }}

{{- range (lookup "apps/v1" "StatefulSet" $namespace "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- if and (eq (get $labels "app.kubernetes.io/name") "varve") (eq (get $labels "app.kubernetes.io/instance") $.Release.Name) }}

{{- if ne .metadata.name $set }}
{{- fail (printf "fullnameOverride cannot change: %s would start on empty volumes, in place of %s" $set .metadata.name) }}
{{- end }}

{{- $claim := first .spec.volumeClaimTemplates }}
{{- $size := dig "metadata" "annotations" "varve/size" "" $claim }}
{{- $class := $claim.spec.storageClassName | default "" }}
{{- if or (ne $size $.Values.node.persistence.size) (ne $class $.Values.node.persistence.storageClass) }}
{{- fail (printf "node.persistence was {size: %s, storageClass: %q}, and Kubernetes cannot change that in a StatefulSet. Run `kubectl -n %s delete statefulset %s --cascade=orphan`, which leaves the pods running, and upgrade again. Existing volumes stay as they are: see \"Volumes\" in docs/kubernetes.md" $size $class $namespace $set) }}
{{- end }}

{{- $hadTls := false }}
{{- range .spec.template.spec.volumes }}{{ $hadTls = or $hadTls (eq .name "grpc-tls") }}{{ end }}
{{- if and .spec.replicas (ne $hadTls $.Values.grpcTls.enabled) }}
{{- fail (printf "grpcTls.enabled cannot change while nodes run, because one with TLS cannot talk to one without. Stop them with `kubectl -n %s scale statefulset %s --replicas=0`, and upgrade again, in Helm 4 with --force-conflicts" $namespace $set) }}
{{- end }}

{{- end }}
{{- end }}
