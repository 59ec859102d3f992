"""The Helm chart, rendered with no cluster."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from harness.polling import DEADLINE_SECONDS

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm"
REQUIRED_VALUES = {"image.repository": "varve", "blockstore.url": "s3://bucket/prefix"}
POLICY_API = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"

# With every option that can be on together with the others.
EVERYTHING: dict[str, object] = {
    "image.pullSecrets": ["pull"],
    "blockstore.allowedLocations": ["s3://raw/", "gs://more/"],
    "blockstore.existingSecret": "my-cloud",
    "blockstore.credentials.AZURE_STORAGE_ACCOUNT_KEY": "azure-key",
    "blockstore.s3": {"region": "eu-west-1", "endpoint": "http://minio:9000", "encryption": "aes256"},
    "blockstore.gcs.existingSecret": "my-gcs",
    "blockstore.azure": {"account": "account", "endpoint": "http://azurite:10000/account"},
    "secrets.cluster.otherSecret": "my-other",
    "secrets.encryption.otherSecret": "my-other",
    "node.replicas": 5,
    "node.settings": {"raft-log-entries": 5_000_000, "verify-interval": "off"},
    "gateway.autoscaling.enabled": True,
    "gateway.service": {"type": "LoadBalancer", "port": 443, "externalTrafficPolicy": "Local"},
    "gateway.ingress": {"enabled": True, "hosts": ["lake.test", "*.lake.test"], "tls": [{"secretName": "my-ingress"}]},
    "gateway.tls": {"existingSecret": "my-https", "hostname": "lake.test", "privateCa": True},
    "gateway.oidc": {"issuer": "https://login.test", "clientId": "varve", "existingSecret": "my-oidc"},
    "gateway.settings.s3-domains": ["lake.test", "s3.test"],
    "gateway.settings.tree-cache-mib": 256,
    "gateway.settings.gc-interval": "24h",
    "gateway.settings.gc-min-age": "2d",
    "gateway.diskCache.enabled": True,
    "networkPolicy": {"enabled": True, "clientsFrom": [{"podSelector": {"matchLabels": {"team": "data"}}}]},
    "logging": {"format": "json", "requests": True, "filter": "openraft=info"},
    "tracing": {"endpoint": "http://collector:4317", "protocol": "grpc", "sampleRatio": 0, "existingSecret": "my-otlp"},
    "metrics.serviceMonitor.enabled": True,
    "metrics.prometheusRule.enabled": True,
    "metrics.dashboard.enabled": True,
}


def helm_binary(major: int = 4) -> str:
    variable = "VARVE_TEST_HELM" if major == 4 else f"VARVE_TEST_HELM_{major}"
    if not Path(os.environ.get(variable, "")).is_file():
        raise RuntimeError(f"{variable} must name Helm; scripts/with-helm provides it and sets the variable")
    return os.environ[variable]


def nested(values: dict[str, object]) -> str:
    """A values file, from keys with dots."""
    tree: dict[str, Any] = {}
    for path, value in values.items():
        *parents, last = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = json.loads(json.dumps(value))
    return json.dumps(tree)


def run_offline(command: list[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Hides the developer's clusters from it."""
    env = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=DEADLINE_SECONDS)


class _StrictLoader(yaml.SafeLoader):
    """Refuses a key that is there twice, as Kubernetes does."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        assert len(keys) == len(set(keys)), f"a key is repeated among {keys}"
        return super().construct_mapping(node, deep)


class Manifests:
    def __init__(self, text: str) -> None:
        self.objects: list[Any] = [found for found in yaml.load_all(text, _StrictLoader) if found]

    def of_kind(self, kind: str) -> dict[str, Any]:
        return {found["metadata"]["name"]: found for found in self.objects if found["kind"] == kind}

    def only(self, kind: str) -> Any:
        [found] = self.of_kind(kind).values()
        return found

    @property
    def pods(self) -> dict[str, Any]:
        """Each pod or template of one, by the name of the object that has it."""
        owners = [found for found in self.objects if found["kind"] in {"Deployment", "Job", "Pod", "StatefulSet"}]
        return {owner["metadata"]["name"]: owner["spec"].get("template", owner) for owner in owners}

    def container(self, owner: str) -> Any:
        [container] = self.pods[owner]["spec"]["containers"]
        return container

    def env(self, owner: str) -> dict[str, str]:
        """A reference reads as `object/key`."""
        return {variable["name"]: _value_of(variable) for variable in self.container(owner)["env"]}

    def selected_by(self, labels: dict[str, str]) -> set[str]:
        return {name for name, pod in self.pods.items() if labels.items() <= pod["metadata"]["labels"].items()}


def _value_of(variable: Any) -> str:
    if "value" in variable:
        return str(variable["value"])
    [source] = variable["valueFrom"].values()
    return str(source.get("fieldPath") or f"{source['name']}/{source['key']}")


def containers_of(pods: Iterable[Any]) -> Iterator[Any]:
    for pod in pods:
        yield from pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def template(
    values: dict[str, object],
    release: str = "varve",
    namespace: str = "lake",
    apis: str = POLICY_API,
    major: int = 4,
) -> subprocess.CompletedProcess[str]:
    flags = ["--namespace", namespace, "--api-versions", apis, "--values", "-"]
    return run_offline([helm_binary(major), "template", release, str(CHART), *flags], nested(REQUIRED_VALUES | values))


def render(values: dict[str, object], **how: Any) -> Manifests:
    result = template(values, **how)
    assert result.returncode == 0, result.stderr
    return Manifests(result.stdout)
