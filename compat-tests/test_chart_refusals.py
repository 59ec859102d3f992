"""The chart refuses values that make no sense, and says which."""

import re

import pytest

from harness import chart

# Each has values, and the key that the refusal must name.
NONSENSE = [
    ({"image.repository": ""}, "image.repository"),
    ({"image.repository": "varve:0.1.0"}, "image.repository"),
    ({"blockstore.url": ""}, "blockstore.url"),
    ({"blockstore.url": "bucket/prefix"}, "blockstore.url"),
    ({"blockstore.url": "file:///lake"}, "blockstore.existingClaim"),
    ({"blockstore.url": "az://container"}, "blockstore.azure.account"),
    ({"blockstore.existingClaim": "files"}, "blockstore.url"),
    ({"blockstore.credentials.accessKey": "key"}, "accessKey"),
    ({"blockstore.s3.endpoint": "minio:9000"}, "blockstore.s3.endpoint"),
    ({"replicas": 3}, "replicas"),
    ({"node.replica": 3}, "replica"),
    *(({"node.replicas": count}, "node.replicas") for count in [0, 2, 4, "three"]),
    ({"node.replicas": None}, "replicas"),
    ({"node.persistence.size": "10"}, "node.persistence.size"),
    ({"node.resources.limits.memory": "1GB"}, "node.resources.limits.memory"),
    ({"node.settings.verify-interval": False}, "node.settings.verify-interval"),
    ({"node.settings.peers": "a:1"}, "peers"),
    ({"node.serviceAccount": {"existingName": "a", "annotations": {"b": "c"}}}, "node.serviceAccount.annotations"),
    ({"gateway.settings.gc-interval": False}, "gateway.settings.gc-interval"),
    ({"gateway.settings.gc-min-age": "off"}, "gateway.settings.gc-min-age"),
    ({"gateway.settings.tree-cache-mb": 256}, "tree-cache-mb"),
    ({"gateway.settings.tree-cache-mib": 4096}, "gateway.resources.limits.memory"),
    ({"gateway.service.type": "Ingress"}, "gateway.service.type"),
    ({"gateway.service.loadBalancerSourceRanges": ["10.0.0.0/8"]}, "gateway.service.loadBalancerSourceRanges"),
    ({"gateway.ingress.enabled": True}, "gateway.ingress.hosts"),
    ({"gateway.autoscaling": {"enabled": True, "minReplicas": 11}}, "gateway.autoscaling.minReplicas"),
    ({"gateway.autoscaling.enabled": True, "gateway.resources": None}, "gateway.resources.requests.cpu"),
    ({"gateway.oidc.issuer": "https://login.test"}, "gateway.oidc.clientId"),
    ({"gateway.tls.privateCa": True}, "gateway.tls.existingSecret"),
    ({"gateway.shutdown.timeoutSeconds": "30s"}, "gateway.shutdown.timeoutSeconds"),
    ({"restore.enabled": True}, "secrets.encryption.existingSecret"),
    ({"tracing.sampleRatio": 10}, "tracing.sampleRatio"),
    ({"logging.format": "yaml"}, "logging.format"),
]


@pytest.mark.parametrize(("values", "key"), NONSENSE, ids=[str(values) for values, _ in NONSENSE])
def test_nonsense_is_refused_by_name(values, key):
    result = chart.template(values | {"grpcTls.enabled": False})
    assert result.returncode == 1
    # Helm spells a path with slashes.
    assert re.search(rf"\b{key.replace('.', '[./]')}\b", result.stderr), result.stderr
    assert "error calling" not in result.stderr
