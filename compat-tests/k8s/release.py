"""An installation that Helm manages, under the name `varve`."""

import json
from subprocess import CompletedProcess

from harness import chart
from harness.minio import Minio
from k8s import host
from k8s.installation import Installation
from k8s.namespace import Namespace

# Five nodes with the default requests would not fit on a host with two cores, and here a Service changes at once.
SMALL_AND_QUICK: dict[str, object] = {
    "node.resources.requests.cpu": "50m",
    "gateway.resources.requests.cpu": "50m",
    "gateway.shutdown.delaySeconds": 3,
}


class Release(Installation):
    def __init__(self, namespace: Namespace, bucket: Minio, helm_major: int) -> None:
        super().__init__(namespace)
        self._helm = chart.helm_binary(helm_major)
        self.helm_flags = ["--namespace", namespace.name]
        self.required_values: dict[str, object] = {
            "image.repository": "varve",
            "blockstore.url": bucket.new_blockstore(),
            "blockstore.existingSecret": "bucket",
        }
        namespace.create("Secret", "bucket", stringData=bucket.env)

    def helm(self, *arguments: object, stdin: str = "") -> str:
        return host.output_of(self._helm, *self.helm_flags, *arguments, stdin=stdin)

    def try_helm(self, *arguments: object, stdin: str = "") -> CompletedProcess[str]:
        return host.run(self._helm, *self.helm_flags, *arguments, stdin=stdin)

    def install(self, values: dict[str, object]) -> None:
        self.helm("install", "varve", chart.CHART, "--wait", "--values", "-", stdin=self._with_required(values))
        self.wait_until_rolled_out()

    def refused_install(self, values: dict[str, object]) -> str:
        return _refusal(
            self.try_helm("install", "varve", chart.CHART, "--values", "-", stdin=self._with_required(values))
        )

    def start_upgrade(self, changes: dict[str, object], *flags: str) -> None:
        self.helm(*_UPGRADE, *flags, stdin=chart.nested(changes))

    def upgrade(self, changes: dict[str, object], *flags: str) -> None:
        self.start_upgrade(changes, "--wait", *flags)
        self.wait_until_rolled_out()

    def upgrade_after_kubectl_scale(self, changes: dict[str, object]) -> None:
        """Helm 4 will not otherwise change a field that kubectl has set."""
        self.upgrade(changes, *([] if self.helm("version", "--short").startswith("v3.") else ["--force-conflicts"]))

    def refused_upgrade(self, changes: dict[str, object]) -> str:
        return _refusal(self.try_helm(*_UPGRADE, stdin=chart.nested(changes)))

    def revision(self) -> int:
        return int(json.loads(self.helm("status", "varve", "--output", "json"))["version"])

    def roll_back(self, revision: int) -> None:
        self.helm("rollback", "varve", revision, "--wait")
        self.wait_until_rolled_out()

    def uninstall(self) -> None:
        self.helm("uninstall", "varve", "--wait", "--cascade", "foreground")

    def _with_required(self, values: dict[str, object]) -> str:
        return chart.nested(self.required_values | values)


_UPGRADE = ["upgrade", "varve", chart.CHART, "--reset-then-reuse-values", "--values", "-"]


def _refusal(result: CompletedProcess[str]) -> str:
    assert result.returncode == 1, result.stdout
    return result.stdout + result.stderr
