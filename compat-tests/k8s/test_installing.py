"""Installing and upgrading go as the manual and the chart's notes say, also after a mistake."""

import re
import shlex
from pathlib import Path

from harness import chart
from k8s import host
from k8s.installation import GATEWAYS, NODES
from k8s.release import SMALL_AND_QUICK


def test_the_commands_in_the_notes_work(release):
    settings = ",".join(f"{key}={value}" for key, value in release.required_values.items())
    printed = release.helm("install", "varve", chart.CHART, "--set", settings)
    commands = re.findall(r"^    (\S.*)$", printed.partition("NOTES:")[2], re.MULTILINE)
    assert len(commands) == 10

    helm_directory = shlex.quote(str(Path(chart.helm_binary()).parent))
    script = [f"PATH={helm_directory}:$PATH", "trap 'kill $(jobs -p)' EXIT", *commands]
    output = host.output_of("bash", "-euo", "pipefail", "-c", "\n".join(script))
    assert "Succeeded" in output
    assert "varve-node-2.varve-node:7000" in output
    assert '"results":[]' in output
    assert release.namespace.secret("varve-encryption")["encryption-secret"] in output


def test_a_wrong_image_can_be_corrected(release):
    wrong = chart.nested(release.required_values | {"image.tag": "missing", "image.pullPolicy": "Never"})
    release.helm("install", "varve", chart.CHART, "--values", "-", stdin=wrong)
    release.namespace.kubectl("wait", "--for=create", "pod/varve-node-0", "pod/varve-node-1", "pod/varve-node-2")

    release.start_upgrade({"image.tag": ""}, "--no-hooks")
    release.namespace.kubectl("delete", "pods", "--selector", "app.kubernetes.io/component=node")
    release.wait_until_rolled_out()
    assert "Succeeded" in release.helm("test", "varve")


def test_the_nodes_can_be_upgraded_before_the_gateways(release):
    release.install(SMALL_AND_QUICK)
    nodes, gateways = release.pod_ids("node"), release.pod_ids("gateway")

    release.namespace.kubectl("rollout", "pause", GATEWAYS)
    release.start_upgrade({"logging.format": "json"})
    release.namespace.kubectl("rollout", "status", NODES, "--timeout=180s")
    assert not release.pod_ids("node") & nodes
    assert release.pod_ids("gateway") == gateways

    release.namespace.kubectl("rollout", "resume", GATEWAYS)
    release.wait_until_rolled_out()
    assert not release.pod_ids("gateway") & gateways
