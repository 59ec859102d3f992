"""A namespace that enforces the restricted Pod Security Standard, and kubectl in it."""

import base64
import json
from subprocess import CompletedProcess
from typing import Any

from k8s import host


class Namespace:
    def __init__(self, name: str) -> None:
        self.name = name
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")

    def try_kubectl(self, *arguments: object, stdin: str = "") -> CompletedProcess[str]:
        return host.run("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        return host.output_of("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def get(self, *what: str) -> Any:
        return json.loads(self.kubectl("get", *what, "--output", "json"))

    def create(self, kind: str, name: str, **fields: object) -> None:
        """An object of the core API."""
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields
        self.kubectl("create", "--filename", "-", stdin=json.dumps(manifest))

    def secret(self, name: str) -> dict[str, str]:
        return {key: base64.b64decode(value).decode() for key, value in self.get("secret", name)["data"].items()}

    def describe(self) -> str:
        """What someone would look at after a failure."""
        commands = [["get", "pods,jobs,pvc", "--output", "wide"], ["events", "--types", "Warning"]]
        for pod in self.kubectl("get", "pods", "--output", "name").split():
            commands.append(["logs", pod, "--all-containers", "--tail", "25"])
        return "\n".join(f"$ kubectl {' '.join(words)}\n{self.try_kubectl(*words).stdout}" for words in commands)

    def delete(self) -> None:
        """The pods go first and at once, so that the next test has the processors."""
        self.kubectl("delete", "deployments,replicasets,statefulsets,jobs", "--all", "--cascade=orphan")
        self.kubectl("delete", "pods", "--all", "--now")
        self.kubectl("delete", "namespace", self.name, "--wait=false")
