# The chart's values that varve.yaml is rendered with. After a change here or in the chart, run `make manifests`.
image:
  repository: varve
blockstore:
  url: s3://my-bucket/varve
  existingSecret: varve-blockstore
secrets:
  cluster: {existingSecret: varve-secrets}
  encryption: {existingSecret: varve-secrets}
  admin: {existingSecret: varve-secrets}
grpcTls:
  existingSecret: varve-grpc-tls
# Without Helm they would run as ordinary Jobs, at the wrong time.
membership:
  hooks: false
