"""Whatever the values, the chart passes Helm's lint, and its objects are safe and fit together."""

import pytest

from harness import chart

DIRECTORY = {"blockstore.url": "file:///lake", "blockstore.existingClaim": "my-files"}
EXISTING = {f"secrets.{which}.existingSecret": "my-secrets" for which in ["admin", "cluster", "encryption"]}
SERVER_EXTRAS = {
    "podLabels": {"team": "data", "app.kubernetes.io/component": "mine"},
    "podAnnotations": {"note": "yes"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "lake", "operator": "Exists"}],
    "priorityClassName": "high",
    "serviceAccount": {"existingName": "my-account"},
    "extraEnv": [{"name": "VARVE_GRPC_TLS_NAME", "value": "other"}],
    "extraEnvFrom": [{"secretRef": {"name": "my-env"}}],
    "extraVolumes": [{"name": "extra", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
}
NULLABLE = SERVER_EXTRAS.keys() - {"priorityClassName", "serviceAccount"} | {"affinity", "resources", "settings"}
COMBINATIONS = {
    "defaults": {},
    "everything": chart.EVERYTHING,
    "least": DIRECTORY
    | {"node.replicas": 1, "gateway.replicas": 1, "grpcTls.enabled": False}
    | {f"{server}.spread": {"hosts": "none", "zones": "none"} for server in ["node", "gateway"]}
    | {f"{server}.disruptionBudget.enabled": False for server in ["node", "gateway"]}
    | {"membership": {"hooks": False, "admissionPolicy": False}},
    "extras": {"node": SERVER_EXTRAS, "gateway": SERVER_EXTRAS, "restore.enabled": True}
    | {"jobs": {key: SERVER_EXTRAS[key] for key in ["podLabels", "podAnnotations", "nodeSelector", "tolerations"]}}
    | EXISTING
    | DIRECTORY
    | {"grpcTls.existingSecret": "my-tls", "commonLabels": {"owner": "me"}},
    # A key with nothing after it, in a values file.
    "nulls": {"node": dict.fromkeys(NULLABLE), "gateway": dict.fromkeys(NULLABLE), "commonLabels": None}
    | {"jobs": dict.fromkeys(["podLabels", "podAnnotations"]), "restore.enabled": True}
    | {"blockstore.credentials": None, "blockstore.allowedLocations": None}
    | EXISTING,
}


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.parametrize("name", COMBINATIONS)
def test_lint_finds_nothing(name, major):
    command = [chart.helm_binary(major), "lint", "--strict", str(chart.CHART), "--values", "-"]
    result = chart.run_offline(command, chart.nested(chart.REQUIRED_VALUES | COMBINATIONS[name]))
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", COMBINATIONS)
def test_pods_are_restricted_and_all_that_they_name_exists(name):
    manifests = chart.render(COMBINATIONS[name])

    def require(kind, name, key=None):
        """The values above start the name of each object that is the user's with `my-`."""
        if not name.startswith("my-"):
            found = manifests.of_kind(kind)[name]
            assert key is None or key in found["data"]

    for pod in manifests.pods.values():
        spec = pod["spec"]
        assert spec["securityContext"]["runAsNonRoot"]
        assert (spec["enableServiceLinks"], spec["automountServiceAccountToken"]) == (False, False)
        require("ServiceAccount", spec["serviceAccountName"])
        volumes = spec.get("volumes", [])
        for volume in (volume["secret"] for volume in volumes if "secret" in volume):
            require("Secret", volume["secretName"])

        for container in chart.containers_of([pod]):
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            mounts = {mount["name"]: mount["mountPath"] for mount in container.get("volumeMounts", [])}
            assert mounts.keys() - {"data"} == {volume["name"] for volume in volumes}
            names = [variable["name"] for variable in container["env"]]
            assert len(names) == len(set(names))

            settings = [variable.get("value", "") for variable in container["env"]]
            for path in settings + [argument.partition("=")[2] for argument in container["args"]]:
                assert not path.startswith("/") or path.startswith(tuple(f"{mount}/" for mount in mounts.values()))
            for source in (variable.get("valueFrom", {}) for variable in container["env"]):
                if "secretKeyRef" in source:
                    require("Secret", **source["secretKeyRef"])
                if "configMapKeyRef" in source:
                    require("ConfigMap", **source["configMapKeyRef"])
            for source in container.get("envFrom", []):
                require("Secret", **source["secretRef"])

    for service, server in [("varve", "varve-gateway"), ("varve-gateway",) * 2, ("varve-node",) * 2]:
        spec = manifests.of_kind("Service")[service]["spec"]
        assert manifests.selected_by(spec["selector"]) == {server}
        ports = {port["name"] for port in manifests.container(server)["ports"]}
        assert {port["targetPort"] for port in spec["ports"]} <= ports
    for kind in ["Deployment", "StatefulSet", "PodDisruptionBudget"]:
        for server, found in manifests.of_kind(kind).items():
            assert manifests.selected_by(found["spec"]["selector"]["matchLabels"]) == {server}
    for found in manifests.objects:
        assert found["metadata"].get("namespace") == (None if "AdmissionPolicy" in found["kind"] else "lake")


def test_helm_3_renders_what_helm_4_does():
    values = chart.EVERYTHING | EXISTING | {"grpcTls.existingSecret": "my-tls"}
    assert chart.render(values, major=3).objects == chart.render(values, major=4).objects


def test_names_are_valid_and_differ_between_releases():
    releases = ["varve", "lake", "1.lake", "a" * 53, "a" * 52 + "b"]
    names = []
    for release in releases:
        manifests = chart.render({"grpcTls.enabled": False}, release=release)
        assert len(manifests.only("StatefulSet")["metadata"]["name"]) <= 52
        assert all(name[0].isalpha() and "." not in name for name in manifests.of_kind("Service"))
        assert all(len(name) <= 63 for name in manifests.pods)
        names += [(found["kind"], found["metadata"]["name"]) for found in manifests.objects]
    assert len(names) == len(set(names))
