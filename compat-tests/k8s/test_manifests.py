"""deploy/k8s gives a working cluster without Helm, and can be scaled as the manual says."""

import shutil

import pytest

from harness import chart
from harness.hooks import lua, output_of
from k8s import host
from k8s.installation import NODES, Installation, node_addresses


@pytest.mark.parametrize("namespace", ["varve"], indirect=True)
def test_the_kustomization_is_applied_and_scaled(namespace, bucket, tmp_path):
    directory = shutil.copytree(chart.DEPLOY / "k8s", tmp_path / "k8s")
    kustomization = directory / "kustomization.yaml"
    kustomization.write_text(kustomization.read_text().replace("s3://my-bucket/varve", bucket.new_blockstore()))
    namespace.create("Secret", "varve-blockstore", stringData=bucket.env)
    host.output_of(directory / "create-secrets", namespace.name)
    first = namespace.secret("varve-secrets")
    host.output_of(directory / "create-secrets", namespace.name)
    assert namespace.secret("varve-secrets") == first

    installation = Installation(namespace)
    host.output_of("kubectl", "apply", "--kustomize", directory)
    installation.wait_until_rolled_out()
    installation.wait_for_voters(3)
    repo = installation.lake("varve-secrets").new_repository()
    commit = repo.commit("main", {"file": b"plain"})
    # A script's process starts and confines itself in the bare image, and needs no time zone files.
    script = 'print(require("time").format(0, "15:04 MST", "Asia/Seoul"))'
    assert output_of(repo, lua(script)) == "09:00 KST\n"
    assert "can lose its quorum" in namespace.try_kubectl("scale", NODES, "--replicas=1").stderr

    def apply(count):
        rendered = host.output_of(chart.ROOT / "scripts" / "render-manifests", "--set", f"node.replicas={count}")
        (directory / "varve.yaml").write_text(rendered)
        host.output_of("kubectl", "apply", "--kustomize", directory)
        installation.wait_until_rolled_out()

    installation.varve("varve-node-0", "cluster", "set-members", ",".join(node_addresses(1)))
    apply(1)
    installation.wait_for_voters(1)
    apply(3)
    installation.varve("varve-node-0", "cluster", "set-members", ",".join(node_addresses(3)))
    installation.wait_for_voters(3)
    assert repo.read(commit, "file") == b"plain"
    installation.check_data()
