{{- $name := include "varve.node.name" . -}}
{{- $node := .Values.node -}}

{{- define "varve.node.env" }}
- name: VARVE_PEERS
  valueFrom:
    configMapKeyRef: {name: {{ include "varve.node.name" . }}, key: addresses}
{{- include "varve.cluster.env" . }}
{{- include "varve.secretEnv" (list "VARVE_OTHER_CLUSTER_SECRET" .Values.secrets.cluster.otherSecret "cluster-secret") }}
{{- include "varve.telemetry.env" . }}
{{- include "varve.settingsEnv" .Values.node.settings }}
{{- end -}}

apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "varve.labels" (list . "node") | nindent 4 }}
  annotations:
    # The admission policy holds spec.replicas to this.
    varve/replicas: {{ $node.replicas | quote }}
spec:
  replicas: {{ $node.replicas }}
  serviceName: {{ $name }}
  # No node is ready until a majority runs, so none may wait for another.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "varve.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "varve.podLabels" (list . "node" $node.podLabels) | nindent 8 }}
      {{- with $node.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "varve.serviceAccountName" (list . "node") | quote }}
      {{- include "varve.pod" . | nindent 6 }}
      {{- print (include "varve.spread" (list . "node")) (include "varve.placement" $node) | trim | nindent 6 }}
      containers:
        - name: node
          {{- include "varve.container" (list . $node) | nindent 10 }}
          args:
            - node
            # Below the volume's root, which may hold lost+found.
            - --data-dir=/var/lib/varve/data
            - --listen={{ .Values.listenAddress }}:7000
            - --advertise=$(POD_NAME).{{ $name }}:7000
            # Volumes outlive a scale-down, and are used again by the next scale-up.
            - --reset-if-removed
            {{- include "varve.telemetry.args" . | trim | nindent 12 }}
          env:
            {{- include "varve.withExtraEnv" (list (include "varve.node.env" .) $node.extraEnv) | nindent 12 }}
          {{- with $node.extraEnvFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 7000}
            - {name: metrics, containerPort: 9090}
          {{- include "varve.probes" $node | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/varve}
            {{- include "varve.cluster.volumeMounts" . | trim | nindent 12 }}
            {{- with $node.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- include "varve.cluster.volumes" . | trim | nindent 8 }}
        {{- with $node.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        # Kubernetes may respell the size below, so an upgrade compares this one.
        annotations:
          varve/size: {{ $node.persistence.size | quote }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $node.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $node.persistence.size }}
