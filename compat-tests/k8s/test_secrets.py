"""Generated secrets last as long as the data that needs them, and can be rotated under load."""

import secrets

import pytest
import trustme

from harness import chart
from harness.workload import Workload
from k8s.installation import GATEWAYS
from k8s.release import SMALL_AND_QUICK

GENERATED = ["varve-admin", "varve-cluster", "varve-encryption", "varve-grpc-tls"]


@pytest.mark.parametrize("release", [3, 4], indirect=True, ids="helm-{}".format)
def test_secrets_and_data_survive_upgrades_and_a_reinstallation(release):
    namespace = release.namespace

    def generated():
        return {name: namespace.secret(name) for name in GENERATED}

    release.install(SMALL_AND_QUICK)
    first, pods = generated(), release.pod_ids("node") | release.pod_ids("gateway")
    repo = release.lake().new_repository()
    commit = repo.commit("main", {"file": b"kept"})

    release.upgrade({})
    assert release.pod_ids("node") | release.pod_ids("gateway") == pods

    fresh = release.helm(
        "template",
        "varve",
        chart.CHART,
        "--values",
        "-",
        "--show-only",
        "templates/generated-secrets.yaml",
        stdin=chart.nested(release.required_values),
    )
    overwriting = namespace.try_kubectl("apply", "--filename", "-", stdin=fresh)
    assert overwriting.stderr.count("field is immutable") == len(GENERATED)
    assert generated() == first

    release.uninstall()
    # The volumes hold three members.
    release.install(SMALL_AND_QUICK | {"node.replicas": 5})
    release.wait_for_voters(5)
    assert generated() == first
    release.lake()
    assert repo.read(commit, "file") == b"kept"

    namespace.kubectl("delete", "secret", "varve-encryption")
    assert "the Secret varve-encryption is missing" in release.refused_upgrade({})


@pytest.mark.parametrize("release", [3], indirect=True, ids="helm-{}".format)
def test_both_secrets_and_the_authority_are_replaced_with_no_failed_request(release):
    namespace = release.namespace
    release.install(SMALL_AND_QUICK)
    lake = release.lake()
    new = {"cluster-secret": secrets.token_hex(32), "encryption-secret": secrets.token_hex(32)}
    namespace.create("Secret", "new", stringData=new)

    authority = trustme.CA()
    issued = authority.issue_cert("varve-node")
    pems = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem, "ca.crt": authority.cert_pem}
    old_tls, new_tls = namespace.secret("varve-grpc-tls"), {key: pem.bytes().decode() for key, pem in pems.items()}
    both = {"ca.crt": old_tls["ca.crt"] + new_tls["ca.crt"]}
    for name, files in {"tls-1": old_tls | both, "tls-2": new_tls | both, "tls-3": new_tls}.items():
        namespace.create("Secret", name, stringData=files)

    def use(existing, cluster, encryption, tls):
        return {
            "grpcTls.existingSecret": tls,
            "secrets.cluster": {"existingSecret": existing, "otherSecret": cluster},
            "secrets.encryption": {"existingSecret": existing, "otherSecret": encryption},
        }

    with Workload(lake, lake.new_repository(), light=True) as workload:
        release.upgrade(use("", "new", "new", "tls-1"))
        release.upgrade(use("new", "varve-cluster", "varve-encryption", "tls-2"))
        release.varve(GATEWAYS, "cluster", "reencrypt")
        release.upgrade(use("new", "", "", "tls-3"))
        workload.wait_for_progress()
    assert workload.errors == []
    workload.check_nothing_lost()

    # To the second step, which needs the old secrets, and forth again.
    release.roll_back(3)
    release.roll_back(4)
    namespace.kubectl("delete", "secret", "varve-cluster", "varve-encryption")
    release.upgrade({})
    assert "varve-encryption" not in namespace.kubectl("get", "secrets")
    assert "Succeeded" in release.helm("test", "varve")
