# Varve without Helm: name your image and your bucket below, and see "Plain manifests" in docs/kubernetes.md.
# Everything is in the namespace varve, which the admission policy also names. For another, run scripts/render-manifests.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - varve.yaml

images:
  - name: varve
    newName: varve

patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: varve-gateway, namespace: varve}
      spec:
        template:
          spec:
            containers:
              - name: gateway
                env:
                  - {name: VARVE_BLOCKSTORE, value: "s3://my-bucket/varve"}
