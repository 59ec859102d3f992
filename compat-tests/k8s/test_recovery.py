"""The lake comes back after most of the volumes are lost, or all of them."""

import json

from harness.polling import wait_for
from k8s.installation import GATEWAYS, NODES, node_addresses
from k8s.release import SMALL_AND_QUICK


def test_a_new_installation_restores_the_newest_backup(release):
    namespace = release.namespace
    release.install(SMALL_AND_QUICK)
    repo = release.lake().new_repository()
    commit = repo.commit("main", {"file": b"committed"})
    repo.upload("main", "staged", b"staged")
    release.varve(GATEWAYS, "cluster", "backup")
    saved = namespace.secret("varve-encryption")

    release.uninstall()
    namespace.kubectl("delete", "pvc,secrets", "--selector", "app.kubernetes.io/instance=varve")
    restoring = SMALL_AND_QUICK | {"restore.enabled": True}
    assert "secrets.encryption.existingSecret" in release.refused_install(restoring)

    namespace.create("Secret", "saved", stringData=saved)
    release.install(restoring | {"secrets.encryption.existingSecret": "saved"})
    assert not release.pods("gateway")
    assert namespace.get("job", "varve-restore")["status"]["succeeded"] == 1
    release.upgrade({"restore.enabled": False})
    release.lake()
    assert repo.head() == commit
    assert repo.contents() == {"file": b"committed", "staged": b"staged"}
    release.check_data()

    # The admin's Secret is a new one, and its key was never created.
    assert release.try_helm("test", "varve").returncode == 1
    key = json.loads(release.varve(GATEWAYS, "cluster", "recover-admin", "--json"))
    admin = {"admin-access-key-id": key["access_key_id"], "admin-secret-access-key": key["secret_access_key"]}
    namespace.create("Secret", "recovered", stringData=admin)
    release.upgrade({"secrets.admin.existingSecret": "recovered"})
    assert "Succeeded" in release.helm("test", "varve")


def test_a_new_cluster_is_forced_from_the_last_volume(release):
    namespace = release.namespace
    release.install(SMALL_AND_QUICK)
    repo = release.lake().new_repository()
    commit = repo.commit("main", {"file": b"committed"})
    # It waits until every node has the commit.
    release.check_data()

    release.stop_nodes()
    namespace.kubectl("delete", "pvc", "data-varve-node-0", "data-varve-node-1")
    namespace.kubectl("scale", NODES, "--replicas=3")
    wait_for("the pods", lambda: [pod["status"]["phase"] for pod in release.pods("node").values()] == ["Running"] * 3)

    release.varve("varve-node-2", "cluster", "recover", node_addresses(3)[2], "--force-new-cluster")
    release.varve("varve-node-2", "cluster", "set-members", ",".join(node_addresses(3)))
    namespace.kubectl("rollout", "restart", GATEWAYS)
    release.wait_until_rolled_out()
    release.wait_for_voters(3)
    release.lake()
    assert repo.read(commit, "file") == b"committed"
    release.check_data()
