# Three nodes, two gateways, a load balancer and MinIO on one machine, to try a cluster out. docs/kubernetes.md has
# the commands. The secrets below are public, so the one port that it publishes is on loopback.
name: varve

x-varve: &varve
  image: varve:0.1.0
  # None is published, so an image of this name in a registry would be a stranger's.
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  VARVE_CLUSTER_SECRET: ${VARVE_CLUSTER_SECRET:-example-cluster-secret}
  VARVE_NODES: &nodes node-1:7000,node-2:7000,node-3:7000
  VARVE_METRICS_LISTEN: 0.0.0.0:9090

x-node: &node
  <<: *varve
  environment:
    <<: *cluster
    VARVE_PEERS: *nodes
    VARVE_LISTEN: 0.0.0.0:7000
    VARVE_DATA_DIR: /var/lib/varve/data

x-gateway: &gateway
  <<: *varve
  command: [gateway]
  # One that starts before MinIO answers exits, and is restarted.
  depends_on: [minio, node-1, node-2, node-3]
  # More than the delay, in which the load balancer drops the gateway, and the 30 s that requests then have.
  stop_grace_period: 40s
  environment:
    <<: *cluster
    VARVE_LISTEN: 0.0.0.0:8000
    VARVE_SHUTDOWN_DELAY: 5s
    VARVE_ENCRYPTION_SECRET: ${VARVE_ENCRYPTION_SECRET:-example-encryption-secret}
    VARVE_ADMIN_ACCESS_KEY_ID: ${VARVE_ACCESS_KEY_ID:-example-admin}
    VARVE_ADMIN_SECRET_ACCESS_KEY: ${VARVE_SECRET_ACCESS_KEY:-example-admin-secret}
    VARVE_BLOCKSTORE: s3://varve/lake
    # Clients cannot reach MinIO.
    VARVE_PRESIGN: gateway
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: &minio-user example-minio
    AWS_SECRET_ACCESS_KEY: &minio-password ${MINIO_ROOT_PASSWORD:-example-minio-secret}

services:
  node-1:
    <<: *node
    command: [node, "--advertise=node-1:7000"]
    volumes: ["node-1:/var/lib/varve"]
  node-2:
    <<: *node
    command: [node, "--advertise=node-2:7000"]
    volumes: ["node-2:/var/lib/varve"]
  node-3:
    <<: *node
    command: [node, "--advertise=node-3:7000"]
    volumes: ["node-3:/var/lib/varve"]

  gateway-1: *gateway
  gateway-2: *gateway

  load-balancer:
    image: haproxy:2.6
    restart: unless-stopped
    command: [haproxy, -db, -f, /usr/local/etc/haproxy/haproxy.cfg]
    depends_on: [gateway-1, gateway-2]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    # To MinIO on one disk, a directory is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/varve && exec minio server --address 0.0.0.0:9000 /data"]
    environment:
      MINIO_ROOT_USER: *minio-user
      MINIO_ROOT_PASSWORD: *minio-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["minio:/data"]

volumes:
  node-1:
  node-2:
  node-3:
  minio:
