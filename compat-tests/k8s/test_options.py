"""Other installations than the default one."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from harness.polling import wait_for
from harness.rest import http
from k8s import host
from k8s.installation import GATEWAYS, NODES
from k8s.release import SMALL_AND_QUICK


@pytest.fixture
def collector():
    """The URL of an OTLP receiver, and the headers and bodies that it has got."""
    exports = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host.ADDRESS, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{host.ADDRESS}:{server.server_port}", exports
        server.shutdown()


def test_with_the_optional_parts_on(release, bucket, collector):
    namespace = release.namespace
    endpoint, exports = collector
    authority = trustme.CA()
    issued = authority.issue_cert("lake.test")
    pems = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem, "ca.crt": authority.cert_pem}
    namespace.create("Secret", "https", stringData={key: pem.bytes().decode() for key, pem in pems.items()})
    namespace.create("Secret", "more", stringData={"oidc-client-secret": "secret", "otlp-headers": "x-tenant=lake"})
    release.install(
        SMALL_AND_QUICK
        | {
            "blockstore.existingSecret": "",
            "blockstore.credentials": {name: value for name, value in bucket.env.items() if "KEY" in name},
            "blockstore.s3": {"endpoint": bucket.env["AWS_ENDPOINT_URL"], "region": bucket.env["AWS_REGION"]},
            "gateway.tls": {"existingSecret": "https", "hostname": "lake.test", "privateCa": True},
            "gateway.oidc": {"issuer": f"https://{host.ADDRESS}:1", "clientId": "varve", "existingSecret": "more"},
            "gateway.settings": {"s3-domains": ["s3.lake.test"], "backup-interval": "off", "tree-cache-mib": 64},
            "gateway.diskCache.enabled": True,
            "gateway.autoscaling": {"enabled": True, "minReplicas": 2, "maxReplicas": 3},
            "gateway.service": {"type": "NodePort", "port": 443, "externalTrafficPolicy": "Local"},
            "gateway.ingress": {"enabled": True, "hosts": ["lake.test", "*.s3.lake.test"]},
            "node.settings.raft-log-entries": 2_000_000,
            "networkPolicy": {"enabled": True, "clientsFrom": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]},
            "logging": {"format": "json", "requests": True},
            "tracing": {"endpoint": endpoint, "sampleRatio": 1, "existingSecret": "more"},
            "metrics.dashboard.enabled": True,
        }
    )
    assert len(namespace.get("ingresses,networkpolicies,horizontalpodautoscalers")["items"]) == 4
    wait_for("the autoscaler's minimum", lambda: namespace.get(GATEWAYS)["status"].get("readyReplicas") == 2)
    assert "Succeeded" in release.helm("test", "varve")
    assert release.complaints() == []

    for component in ["node", "gateway"]:
        pods = release.pods(component)
        addresses = {pod["status"]["podIP"] for pod in pods.values()}
        assert set(socket.gethostbyname_ex(f"varve-{component}.{namespace.name}.svc")[2]) == addresses
        for name, pod in pods.items():
            assert b"\nvarve_" in http.request("GET", f"http://{pod['status']['podIP']}:9090/metrics").data
            assert {type(json.loads(line)) for line in namespace.kubectl("logs", name).splitlines()} == {dict}
        pod_name = f"varve-{component}-".encode()
        wait_for(f"a {component}'s spans", lambda pod_name=pod_name: any(pod_name in body for _, body in exports))
    assert {headers["x-tenant"] for headers, _ in exports} == {"lake"}

    # With no load balancer to give an address, Helm would wait for ever.
    balanced = {"gateway.service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]}}
    release.start_upgrade(balanced)
    assert namespace.get("service", "varve")["spec"]["loadBalancerSourceRanges"] == ["10.0.0.0/8"]


def test_the_admin_of_one_namespace_grows_the_smallest_installation(release):
    namespace = release.namespace
    namespace.kubectl("create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant")
    release.helm_flags += ["--kube-as-user", "tenant"]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.create("PersistentVolumeClaim", "files", spec=claim)
    values = SMALL_AND_QUICK | {
        "blockstore": {"url": "file:///lake", "existingClaim": "files"},
        "node.replicas": 1,
        "gateway.replicas": 1,
        "grpcTls.enabled": False,
    }
    assert "validatingadmissionpolicies" in release.refused_install(values)
    values["membership.admissionPolicy"] = False
    assert "not ReadWriteMany" in release.refused_install(values | {"gateway.replicas": 2})
    release.install(values)
    repo = release.lake().new_repository()
    commit = repo.commit("main", {"file": b"kept"})

    assert "fullnameOverride cannot change" in release.refused_upgrade({"fullnameOverride": "other"})

    assert "--cascade=orphan" in release.refused_upgrade({"node.persistence.size": "20480Mi"})
    first = release.pod_ids("node")
    namespace.kubectl("delete", NODES, "--cascade=orphan")
    release.upgrade({"node.persistence.size": "20480Mi"})
    release.upgrade({"node.replicas": 3})
    release.wait_for_voters(3)
    assert first < release.pod_ids("node")
    assert namespace.get("pvc", "data-varve-node-2")["spec"]["resources"]["requests"] == {"storage": "20Gi"}

    assert "--replicas=0" in release.refused_upgrade({"grpcTls.enabled": True})
    release.stop_nodes()
    release.upgrade_after_kubectl_scale({"grpcTls.enabled": True})
    release.lake()
    assert repo.read(commit, "file") == b"kept"
    release.check_data()
