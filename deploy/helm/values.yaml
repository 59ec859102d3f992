# docs/kubernetes.md is the manual. image.repository and blockstore.url are required.
# Every existingSecret is the name of a Secret in the release's namespace.

image:
  # No image is published: build one, and put it where the cluster can pull it.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  # "sha256:…", which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Where objects, trees and backups are kept. Only gateways reach it. With no credentials here, they use the identity
# of gateway.serviceAccount, or of their host.
blockstore:
  # s3://bucket/prefix, gs://bucket/prefix, az://container/prefix, or file:///directory with existingClaim.
  url: ""
  # URL prefixes outside the blockstore where a repository's namespace, or a source of imports, may lie.
  allowedLocations: []
  # A Secret whose keys are variables of docs/blockstores.md, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  existingSecret: ""
  # Or those variables and their values, of which the chart makes a Secret.
  credentials: {}
  # For file:// only: a PersistentVolumeClaim, mounted at the URL's path. Several gateways need ReadWriteMany.
  existingClaim: ""
  s3:
    region: ""
    # Another store than Amazon's, such as http://minio:9000.
    endpoint: ""
    # aes256, aws:kms or aws:kms:KEY.
    encryption: ""
  gcs:
    # A Secret with a service account's key file, as key.json.
    existingSecret: ""
  azure:
    # The storage account, unless an https:// URL names it.
    account: ""
    endpoint: ""

# Each is generated once unless existingSecret is set, and is kept through upgrades and after `helm uninstall`.
# Argo CD and `helm template` cannot see what was generated before, so they need existingSecret here and in grpcTls.
# otherSecret names one more Secret, with the same key, that is accepted during a rotation.
secrets:
  # Authenticates every call to a node. Key: cluster-secret.
  cluster:
    existingSecret: ""
    otherSecret: ""
  # Encrypts stored access keys: none works without it, so keep a copy. Key: encryption-secret.
  encryption:
    existingSecret: ""
    otherSecret: ""
  # Creates the first admin, and is what `helm test` uses. Keys: admin-access-key-id, admin-secret-access-key.
  admin:
    existingSecret: ""

# Mutual TLS with and between the nodes. Turning it on or off later takes a stop of all nodes.
grpcTls:
  enabled: true
  # Keys: tls.crt, tls.key, ca.crt. The certificate must serve for both a client and a server. By default, generated.
  existingSecret: ""
  # The DNS name in that certificate, the same for every node.
  name: varve-node

# The Raft group, which holds refs, commits, staged changes and users.
node:
  # 1, 3, 5 or 7. Three survive the loss of one, and five of two. Change it only with `helm upgrade`.
  replicas: 3
  # Each node's volume. Use SSDs: every write waits for a sync. Changing these later takes extra steps.
  persistence:
    size: 10Gi
    # By default, the cluster's default class.
    storageClass: ""
  # Other flags of `varve node` in docs/running.md, such as {verify-interval: 6h}. Put "off" in quotes.
  settings: {}
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 1Gi}
  # Lets one node be evicted at a time, and none while another is missing.
  disruptionBudget:
    enabled: true
  # Whether pods keep to different hosts, and are even across zones: required, preferred or none.
  spread:
    hosts: preferred
    zones: preferred
  # The probes' timing.
  livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
  readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 3}
  serviceAccount:
    # One to use. By default the chart makes one, with these annotations.
    existingName: ""
    annotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # A podAntiAffinity here replaces that of spread.hosts.
  affinity: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []

# What keeps a change of node.replicas from losing the quorum.
membership:
  # Jobs that remove members before their pods go, and add members once their pods have come.
  hooks: true
  # How long each may take. Keep Helm's --timeout, which is 300 seconds by default, above it.
  timeoutSeconds: 240
  # A ValidatingAdmissionPolicy that refuses `kubectl scale` on the nodes, where Kubernetes has that API (from 1.30).
  # It belongs to no namespace: turn it off to install without cluster-wide rights.
  admissionPolicy: true

# The stateless servers of the S3 and REST APIs.
gateway:
  # Not used with autoscaling. Turning that on later leaves one gateway for a moment, until the autoscaler acts.
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # Of resources.requests.cpu, so raise that request to what a busy gateway should have.
    targetCPUUtilizationPercentage: 75
    # A HorizontalPodAutoscaler's `behavior`.
    behavior: {}
  service:
    # ClusterIP, LoadBalancer or NodePort.
    type: ClusterIP
    port: 8000
    annotations: {}
    # Local keeps clients' addresses, for policies and the audit log. Not for ClusterIP.
    externalTrafficPolicy: ""
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
  # Signatures cover the host and the path, so the controller must change neither. Lift its limit on bodies, too.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # Such as varve.example.com, and "*.varve.example.com" with the setting s3-domains.
    hosts: []
    # An Ingress's `tls`: a list of {secretName, hosts}.
    tls: []
  # HTTPS on the gateways themselves, which then speak nothing else.
  tls:
    # Keys: tls.crt, tls.key. A renewed certificate is used without a restart.
    existingSecret: ""
    # A name in the certificate, for `helm test`. By default, SERVICE.NAMESPACE.svc.
    hostname: ""
    # Whether `helm test` must trust that Secret's ca.crt.
    privateCa: false
  # Single sign-on, as in docs/security.md. Its other flags, such as oidc-group-map, go in settings.
  oidc:
    issuer: ""
    clientId: ""
    # Key: oidc-client-secret. A public client has none.
    existingSecret: ""
  # Other flags of `varve gateway` in docs/running.md. Put "off" in quotes. For example:
  #   public-url: https://varve.example.com
  #   trusted-proxies: [10.0.0.0/8]
  #   tree-cache-mib: 4096
  #   gc-interval: 24h
  #   gc-min-age: 48h
  settings:
    # Lower than their defaults, so that scripts which run away stay within resources.limits.
    hook-memory-mib: 128
    hook-processes: 4
  # Copies of tree files on the host's disk, in an emptyDir.
  diskCache:
    enabled: false
    sizeMiB: 4096
  # A gateway that is told to stop serves on for delaySeconds, while Services and load balancers drop it. Then its
  # requests have timeoutSeconds to finish.
  shutdown:
    delaySeconds: 10
    timeoutSeconds: 30
  # Allow 400 MiB more than the setting tree-cache-mib, which is 128 by default. The limit also has room for the Lua
  # scripts of hooks, as docs/hooks.md works it out.
  resources:
    requests: {cpu: 250m, memory: 528Mi}
    limits: {memory: 2560Mi}
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # How far a rolling update may go above and below the number of replicas.
  rollingUpdate:
    maxSurge: 1
    maxUnavailable: 0
  # As for the nodes. With hosts: required, an update needs a spare host, or rollingUpdate.maxUnavailable.
  spread:
    hosts: preferred
    zones: preferred
  livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
  # Slow to fail, because an election makes every gateway unready at once, and requests should wait that out.
  readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 10}
  serviceAccount:
    # One to use. By default the chart makes one, with these annotations, which can give it a cloud's identity.
    existingName: ""
    annotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  extraEnv: []
  extraEnvFrom: []
  extraVolumes: []
  extraVolumeMounts: []

# While this is on, no gateway runs, and each install or upgrade loads a backup from the blockstore into new nodes.
restore:
  enabled: false
  # By default, the newest.
  backup: ""
  # How long to wait for the nodes to have a leader.
  timeoutSeconds: 240

# The pods of the hooks, of a restore and of `helm test`.
jobs:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []

# Lets only this release's pods call the nodes. It does not limit what pods call.
networkPolicy:
  enabled: false
  # Who may call the gateways, and who may read metrics: each is a NetworkPolicy's `from`. Empty means anyone.
  clientsFrom: []
  metricsFrom: []

# docs/observability.md describes logs, traces and metrics.
logging:
  # text or json.
  format: text
  # One line for each request to a gateway.
  requests: false
  # More filter directives, such as openraft=info.
  filter: ""

tracing:
  # An OTLP collector, such as http://collector:4318. Without one, tracing is off.
  endpoint: ""
  # http or grpc.
  protocol: http
  # From 0 to 1. By default, Varve's own default.
  sampleRatio: null
  # Key: otlp-headers, as NAME=VALUE,NAME=VALUE.
  existingSecret: ""

# Every pod serves /metrics on its port `metrics`. The first two of these need the Prometheus Operator, and `labels`
# is for what your Prometheus or Grafana selects by.
metrics:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}

# For every pod. They meet the restricted Pod Security Standard. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# "[::]" where pods have IPv6 addresses.
listenAddress: 0.0.0.0

# What every object's name starts with. By default the release's name, with "-varve" unless it has that word already.
# The volumes are found by it, so it cannot change later.
fullnameOverride: ""
# For every object.
commonLabels: {}
