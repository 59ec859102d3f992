"""What is in deploy/ agrees with the binary, with the chart and with the workspace's version."""

import json
import re
import tomllib

import yaml

from harness import chart

COMPOSE = yaml.safe_load((chart.DEPLOY / "compose" / "compose.yaml").read_text())
MANIFESTS = (chart.DEPLOY / "k8s" / "varve.yaml").read_text()
SCHEMA = json.loads((chart.CHART / "values.schema.json").read_text())


def flags_of(sandbox, command):
    return set(re.findall(r"^ +(?:-\w, )?--([a-z0-9-]+)", sandbox.run_varve([*command, "--help"], {}).stdout, re.M))


def flags_set_by(arguments, variables):
    flags = {argument[2:].partition("=")[0] for argument in arguments if argument.startswith("--")}
    # The log's filter is the one variable with no flag.
    ours = [name for name in variables if name.startswith("VARVE_") and name != "VARVE_LOG"]
    return flags | {name.removeprefix("VARVE_").lower().replace("_", "-") for name in ours}


def flags_in(container):
    return flags_set_by(container["args"], [variable["name"] for variable in container["env"]])


def test_the_binary_knows_every_setting_that_is_deployed(sandbox):
    restoring = {"restore": {"enabled": True, "backup": "name"}, "secrets.encryption.existingSecret": "old"}
    pods = [*chart.render(chart.EVERYTHING | restoring).pods.values(), *chart.Manifests(MANIFESTS).pods.values()]
    uses = [(container["args"], flags_in(container)) for container in chart.containers_of(pods)]
    for service in COMPOSE["services"].values():
        if service["image"].startswith("varve:"):
            uses.append((service["command"], flags_set_by(service["command"], service["environment"])))

    # Variables that are there for another command in the same container, or in the same pod.
    spare = {"node": {"nodes"}, "fsck": {"s3-encryption"}, "cluster restore": {"allowed-locations", "s3-encryption"}}
    commands = set()
    for arguments, flags in uses:
        command = " ".join(arguments[: 2 if arguments[0] == "cluster" else 1])
        commands.add(command)
        assert flags - spare.get(command, set()) - flags_of(sandbox, command.split()) == set(), command
    assert commands == {"node", "gateway", "cluster set-members", "cluster restore", "fsck", "smoke-test"}


def test_the_chart_can_set_every_flag_of_the_servers(sandbox):
    manifests = chart.render(chart.EVERYTHING)
    # A gateway only sends the cluster secret, and so has no use for a second one.
    for server, needless in [("node", set()), ("gateway", {"other-cluster-secret"})]:
        known = flags_of(sandbox, [server]) - {"config", "help"}
        settings = SCHEMA["properties"][server]["properties"]["settings"]["properties"].keys()
        assert settings <= known
        missing = known - settings - flags_in(manifests.container(f"varve-{server}")) - needless
        assert not missing, f"add these to {server}.settings in values.schema.json"


def test_the_plain_manifests_are_what_the_chart_renders():
    chart.helm_binary()
    result = chart.run_offline([str(chart.ROOT / "scripts" / "render-manifests")])
    assert result.returncode == 0, result.stderr
    assert result.stdout == MANIFESTS, "run `make manifests`"
    assert not {"Secret", "Job", "Pod"} & {found["kind"] for found in chart.Manifests(MANIFESTS).objects}


def test_the_image_has_the_workspaces_version_everywhere():
    package = tomllib.loads((chart.ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    assert yaml.safe_load((chart.CHART / "Chart.yaml").read_text())["appVersion"] == package["version"]
    for file in ["Dockerfile", "Makefile", "deploy/compose/compose.yaml", "docs/kubernetes.md"]:
        assert set(re.findall(r"varve:(\d+\.[\d.]+)", (chart.ROOT / file).read_text())) == {package["version"]}, file
    assert f"FROM rust:{package['rust-version']}-" in (chart.ROOT / "Dockerfile").read_text()
