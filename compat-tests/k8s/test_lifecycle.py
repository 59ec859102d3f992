"""One installation is upgraded, broken and scaled while clients, which never retry, write and commit."""

import time
from contextlib import contextmanager

from harness.polling import wait_for
from harness.workload import Workload
from k8s import host
from k8s.installation import NODES


def test_nothing_is_lost_and_no_request_fails(release, image, capsys):
    namespace = release.namespace
    release.install({})
    first_ids = release.wait_for_voters(3)
    lake = release.lake()
    workload = Workload(lake, lake.new_repository(), light=True)
    rows = []

    @contextmanager
    def phase(name):
        started, before, errors = time.monotonic(), workload.mark(), len(workload.errors)
        yield
        release.wait_until_rolled_out()
        workload.wait_for_progress()
        after = workload.mark()
        counts = [after.writes - before.writes, after.commits - before.commits, len(workload.errors) - errors]
        rows.append(f"{name:32}" + "".join(f"{count:9.0f}" for count in [time.monotonic() - started, *counts]))
        assert workload.errors == [], name

    with workload:
        with phase("helm test"):
            assert "Succeeded" in release.helm("test", "varve", "--logs")

        with phase("rolling upgrade"):
            host.tag_image(image, "varve:next")
            old = release.pod_ids("node") | release.pod_ids("gateway")
            # Five nodes with the default requests would not fit on a host with two cores.
            requests = {f"{server}.resources.requests.cpu": "100m" for server in ["node", "gateway"]}
            release.upgrade({"image.tag": "next"} | requests)
            assert not old & (release.pod_ids("node") | release.pod_ids("gateway"))
            assert release.wait_for_voters(3) == first_ids

        with phase("delete the leader's pod"):
            namespace.kubectl("delete", "pod", release.leader())
            assert release.wait_for_voters(3) == first_ids

        with phase("delete a pod and its volume"):
            lost = release.leader()
            namespace.kubectl("delete", f"pvc/data-{lost}", f"pod/{lost}")
            wait_for("a new member", lambda: release.wait_for_voters(3)[lost] != first_ids[lost])

        with phase("nodes 3 to 5"):
            staying = release.pod_ids("node")
            release.upgrade({"node.replicas": 5})
            five_ids = release.wait_for_voters(5)

        with phase("nodes 5 to 3, with the leader"):
            release.varve(NODES, "cluster", "transfer-leader", str(five_ids["varve-node-4"]))
            volume = namespace.get("pvc", "data-varve-node-4")["spec"]["volumeName"]
            release.upgrade({"node.replicas": 3})
            release.wait_for_voters(3)
            assert release.pod_ids("node") == staying

        with phase("nodes 3 to 5, on the old volumes"):
            with_three = release.revision()
            release.upgrade({"node.replicas": 5})
            assert release.wait_for_voters(5)["varve-node-4"] != five_ids["varve-node-4"]
            assert namespace.get("pvc", "data-varve-node-4")["spec"]["volumeName"] == volume

        with phase("roll back to 3 nodes"):
            release.roll_back(with_three)
            release.wait_for_voters(3)
            assert release.pod_ids("node") == staying

        with phase("gateways 2 to 3"):
            two = release.pod_ids("gateway")
            release.upgrade({"gateway.replicas": 3})
            assert (len(two), len(release.pod_ids("gateway") - two)) == (2, 1)

        assert release.complaints() == []

        with phase("kill the leader's process"):
            leader = release.leader()

            def container():
                return release.pods("node")[leader]["status"]["containerStatuses"][0]

            host.kill_container(container()["containerID"])
            wait_for("the restart", lambda: container()["restartCount"])
            release.wait_for_voters(3)

    workload.check_nothing_lost()
    release.check_data()
    with capsys.disabled():
        print("\n" + " " * 32 + "  seconds   writes  commits   errors", *rows, sep="\n")
