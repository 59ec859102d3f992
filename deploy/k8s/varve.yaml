# Generated from the chart by scripts/render-manifests. Change it with a patch in kustomization.yaml.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: varve-node
  namespace: "varve"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  # Not maxUnavailable, which would count from the pods that are left if some were scaled away by hand.
  minAvailable: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: varve
      app.kubernetes.io/instance: "varve"
      app.kubernetes.io/component: node
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: varve-gateway
  namespace: "varve"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: varve
      app.kubernetes.io/instance: "varve"
      app.kubernetes.io/component: gateway
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: varve-node
  namespace: "varve"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: varve-gateway
  namespace: "varve"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
# Apart from the pods' template, so that scaling restarts none of the nodes that stay.
apiVersion: v1
kind: ConfigMap
metadata:
  name: varve-node
  namespace: "varve"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
data:
  addresses: varve-node-0.varve-node:7000,varve-node-1.varve-node:7000,varve-node-2.varve-node:7000
---
apiVersion: v1
kind: Service
metadata:
  name: varve
  namespace: "varve"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: varve
    app.kubernetes.io/instance: "varve"
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, appProtocol: http, port: 8000, targetPort: api}
---
# Metrics need no key, so they stay off the Service that a load balancer may publish.
apiVersion: v1
kind: Service
metadata:
  name: varve-gateway
  namespace: "varve"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: varve
    app.kubernetes.io/instance: "varve"
    app.kubernetes.io/component: gateway
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: v1
kind: Service
metadata:
  name: varve-node
  namespace: "varve"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  clusterIP: None
  # Nodes must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: varve
    app.kubernetes.io/instance: "varve"
    app.kubernetes.io/component: node
  ports:
    - {name: grpc, port: 7000, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: varve-gateway
  namespace: "varve"
  labels:
    app.kubernetes.io/component: gateway
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: varve
      app.kubernetes.io/instance: "varve"
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gateway
        app.kubernetes.io/instance: varve
        app.kubernetes.io/name: varve
      # Variables are read at the start, so a change in where these come from must replace the pods.
      annotations:
        varve/nodes: "3"
    spec:
      serviceAccountName: "varve-gateway"
      terminationGracePeriodSeconds: 50
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: gateway
                  app.kubernetes.io/instance: varve
                  app.kubernetes.io/name: varve
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: gateway
              app.kubernetes.io/instance: varve
              app.kubernetes.io/name: varve
      containers:
        - name: gateway
          image: "varve:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 2560Mi
            requests:
              cpu: 250m
              memory: 528Mi
          args:
            - gateway
            - --listen=0.0.0.0:8000
            - --shutdown-delay=10s
            - --shutdown-timeout=30s
            - --metrics-listen=0.0.0.0:9090
            - --log-format=text
          env:
            - name: VARVE_NODES
              valueFrom:
                configMapKeyRef:
                  key: addresses
                  name: varve-node
            - name: VARVE_CLUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  key: cluster-secret
                  name: varve-secrets
            - name: VARVE_GRPC_TLS_CA
              value: /etc/varve/grpc-tls/ca.crt
            - name: VARVE_GRPC_TLS_CERT
              value: /etc/varve/grpc-tls/tls.crt
            - name: VARVE_GRPC_TLS_KEY
              value: /etc/varve/grpc-tls/tls.key
            - name: VARVE_GRPC_TLS_NAME
              value: varve-node
            - name: VARVE_BLOCKSTORE
              value: s3://my-bucket/varve
            - name: VARVE_ENCRYPTION_SECRET
              valueFrom:
                secretKeyRef:
                  key: encryption-secret
                  name: varve-secrets
            - name: VARVE_ADMIN_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef:
                  key: admin-access-key-id
                  name: varve-secrets
            - name: VARVE_ADMIN_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef:
                  key: admin-secret-access-key
                  name: varve-secrets
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: VARVE_HOOK_MEMORY_MIB
              value: "128"
            - name: VARVE_HOOK_PROCESSES
              value: "4"
          envFrom:
            - secretRef:
                name: varve-blockstore
          ports:
            - {name: api, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /_health, port: metrics}
            failureThreshold: 6
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /_ready, port: metrics}
            failureThreshold: 10
            periodSeconds: 2
            timeoutSeconds: 2
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: grpc-tls, mountPath: /etc/varve/grpc-tls, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: grpc-tls
          secret:
            secretName: "varve-grpc-tls"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: varve-node
  namespace: "varve"
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
  annotations:
    # The admission policy holds spec.replicas to this.
    varve/replicas: "3"
spec:
  replicas: 3
  serviceName: varve-node
  # No node is ready until a majority runs, so none may wait for another.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: varve
      app.kubernetes.io/instance: "varve"
      app.kubernetes.io/component: node
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node
        app.kubernetes.io/instance: varve
        app.kubernetes.io/name: varve
    spec:
      serviceAccountName: "varve-node"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: node
                  app.kubernetes.io/instance: varve
                  app.kubernetes.io/name: varve
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: node
              app.kubernetes.io/instance: varve
              app.kubernetes.io/name: varve
      containers:
        - name: node
          image: "varve:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 200m
              memory: 512Mi
          args:
            - node
            # Below the volume's root, which may hold lost+found.
            - --data-dir=/var/lib/varve/data
            - --listen=0.0.0.0:7000
            - --advertise=$(POD_NAME).varve-node:7000
            # Volumes outlive a scale-down, and are used again by the next scale-up.
            - --reset-if-removed
            - --metrics-listen=0.0.0.0:9090
            - --log-format=text
          env:
            - name: VARVE_PEERS
              valueFrom:
                configMapKeyRef:
                  key: addresses
                  name: varve-node
            - name: VARVE_NODES
              valueFrom:
                configMapKeyRef:
                  key: addresses
                  name: varve-node
            - name: VARVE_CLUSTER_SECRET
              valueFrom:
                secretKeyRef:
                  key: cluster-secret
                  name: varve-secrets
            - name: VARVE_GRPC_TLS_CA
              value: /etc/varve/grpc-tls/ca.crt
            - name: VARVE_GRPC_TLS_CERT
              value: /etc/varve/grpc-tls/tls.crt
            - name: VARVE_GRPC_TLS_KEY
              value: /etc/varve/grpc-tls/tls.key
            - name: VARVE_GRPC_TLS_NAME
              value: varve-node
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: grpc, containerPort: 7000}
            - {name: metrics, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /_health, port: metrics}
            failureThreshold: 6
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /_ready, port: metrics}
            failureThreshold: 3
            periodSeconds: 2
            timeoutSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /var/lib/varve}
            - {name: tmp, mountPath: /tmp}
            - {name: grpc-tls, mountPath: /etc/varve/grpc-tls, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: grpc-tls
          secret:
            secretName: "varve-grpc-tls"
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        # Kubernetes may respell the size below, so an upgrade compares this one.
        annotations:
          varve/size: "10Gi"
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: varve-node.varve
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "varve"
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [statefulsets, statefulsets/scale]
        resourceNames: [varve-node]
  variables:
    - name: wanted
      expression: "has(object.spec.replicas) ? object.spec.replicas : 0"
    # An upgrade changes the StatefulSet before this policy, so it is judged by its own annotation. A Scale has none.
    - name: declared
      expression: >-
        has(object.metadata.annotations) && 'varve/replicas' in object.metadata.annotations
        ? int(object.metadata.annotations['varve/replicas']) : 3
  validations:
    - expression: variables.wanted == 0 || variables.wanted == variables.declared
      reason: Forbidden
      message: >-
        Varve's nodes are the members of a Raft group, and scaling them by hand can lose its quorum.
        Change node.replicas with `helm upgrade`, which changes the members too, or without Helm follow "Scaling" in
        docs/kubernetes.md. By hand, varve-node can only be stopped, with 0, and started again, with 3.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: varve-node.varve
  labels:
    app.kubernetes.io/component: node
    app.kubernetes.io/instance: varve
    app.kubernetes.io/name: varve
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: varve-node.varve
  validationActions: [Deny]
