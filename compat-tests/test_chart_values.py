"""Each of the chart's values has the effect that values.yaml describes."""

import base64
import json

import pytest
import yaml
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness import chart

NODE, GATEWAY = "varve-node", "varve-gateway"


def addresses(count):
    return ",".join(f"varve-node-{ordinal}.varve-node:7000" for ordinal in range(count))


@pytest.fixture(scope="module")
def defaults():
    return chart.render({})


@pytest.fixture(scope="module")
def everything():
    return chart.render(chart.EVERYTHING)


def test_nodes_start_together_and_keep_their_volumes(defaults):
    spec = defaults.only("StatefulSet")["spec"]
    assert (spec["replicas"], spec["podManagementPolicy"]) == (3, "Parallel")
    assert "persistentVolumeClaimRetentionPolicy" not in spec
    service = defaults.of_kind("Service")[spec["serviceName"]]["spec"]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    assert defaults.only("ConfigMap")["data"] == {"addresses": addresses(3)}


def test_the_optional_objects_are_off_by_default(defaults, everything):
    optional = {found["kind"] for found in everything.objects} - {found["kind"] for found in defaults.objects}
    assert optional == {"HorizontalPodAutoscaler", "Ingress", "NetworkPolicy", "PrometheusRule", "ServiceMonitor"}
    assert not [argument for argument in defaults.container(GATEWAY)["args"] if "otlp" in argument]


@pytest.mark.parametrize("count", [1, 5, 7])
def test_scaling_replaces_the_gateways_and_no_node(defaults, count):
    scaled = chart.render({"node.replicas": count})
    assert scaled.pods[NODE] == defaults.pods[NODE]
    assert scaled.pods[GATEWAY] != defaults.pods[GATEWAY]
    assert scaled.only("ConfigMap")["data"] == {"addresses": addresses(count)}
    assert scaled.of_kind("PodDisruptionBudget")[NODE]["spec"]["minAvailable"] == count - 1
    assert scaled.only("StatefulSet")["metadata"]["annotations"] == {"varve/replicas": str(count)}

    for job, when, only_removes in [("varve-remove-members", "pre", True), ("varve-set-members", "post", False)]:
        assert (
            scaled.of_kind("Job")[job]["metadata"]["annotations"]["helm.sh/hook"] == f"{when}-upgrade,{when}-rollback"
        )
        arguments = scaled.container(job)["args"]
        assert arguments[:3] == ["cluster", "set-members", addresses(count)]
        assert ("--remove-only" in arguments) == only_removes
        assert scaled.env(job)["VARVE_NODES"] == "varve-node/addresses"


def test_the_admission_policy_needs_its_api_and_has_a_name_of_its_own(defaults):
    kind = "ValidatingAdmissionPolicy"
    assert list(defaults.of_kind(kind)) == ["varve-node.lake"]
    assert list(chart.render({}, namespace="other").of_kind(kind)) == ["varve-node.other"]
    assert not chart.render({}, apis="none/v1").of_kind(kind)
    assert not chart.render({"membership.admissionPolicy": False}).of_kind(kind)


def test_generated_secrets_are_random_immutable_and_kept(defaults):
    secrets, others = defaults.of_kind("Secret"), chart.render({}).of_kind("Secret")
    assert secrets.keys() == {"varve-admin", "varve-cluster", "varve-encryption", "varve-grpc-tls"}
    for name, secret in secrets.items():
        assert secret["immutable"]
        assert secret["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
        assert not set(secret["data"].values()) & set(others[name]["data"].values())


def test_the_generated_certificate_serves_both_sides_of_any_node(defaults):
    files = defaults.of_kind("Secret")["varve-grpc-tls"]["data"]
    certificate, authority = (x509.load_pem_x509_certificate(base64.b64decode(files[f])) for f in ["tls.crt", "ca.crt"])
    certificate.verify_directly_issued_by(authority)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == [defaults.env(NODE)["VARVE_GRPC_TLS_NAME"]]
    usages = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert set(usages) == {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}


def test_with_existing_secrets_nothing_is_generated_and_rendering_repeats():
    values = {f"secrets.{which}.existingSecret": f"my-{which}" for which in ["admin", "cluster", "encryption"]}
    values["grpcTls.existingSecret"] = "my-tls"
    manifests = chart.render(values)
    assert not manifests.of_kind("Secret")
    assert manifests.objects == chart.render(values).objects
    assert manifests.env(GATEWAY)["VARVE_ENCRYPTION_SECRET"] == "my-encryption/encryption-secret"
    assert manifests.env(NODE)["VARVE_CLUSTER_SECRET"] == "my-cluster/cluster-secret"
    assert manifests.env("varve-test")["VARVE_ACCESS_KEY_ID"] == "my-admin/admin-access-key-id"


def test_nodes_get_none_of_the_gateways_secrets(everything):
    references = {name for name, value in everything.env(NODE).items() if "secret" in value or value.startswith("my-")}
    assert references == {"VARVE_CLUSTER_SECRET", "VARVE_OTHER_CLUSTER_SECRET", "OTEL_EXPORTER_OTLP_HEADERS"}
    assert "envFrom" not in everything.container(NODE)
    assert [volume["name"] for volume in everything.pods[NODE]["spec"]["volumes"]] == ["tmp", "grpc-tls"]


def test_values_become_settings(everything):
    assert {
        "VARVE_ALLOWED_LOCATIONS": "s3://raw/,gs://more/",
        "VARVE_S3_ENCRYPTION": "aes256",
        "AWS_REGION": "eu-west-1",
        "AWS_ENDPOINT_URL": "http://minio:9000",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/varve/gcs/key.json",
        "AZURE_STORAGE_ACCOUNT_NAME": "account",
        "AZURE_STORAGE_ENDPOINT": "http://azurite:10000/account",
        "VARVE_OTHER_ENCRYPTION_SECRET": "my-other/encryption-secret",
        "VARVE_OIDC_ISSUER": "https://login.test",
        "VARVE_OIDC_CLIENT_SECRET": "my-oidc/oidc-client-secret",
        "VARVE_S3_DOMAINS": "lake.test,s3.test",
        "VARVE_TREE_CACHE_MIB": "256",
        "VARVE_GC_INTERVAL": "24h",
        "VARVE_GC_MIN_AGE": "2d",
        "VARVE_LOG": "openraft=info",
    }.items() <= everything.env(GATEWAY).items()
    assert {"VARVE_RAFT_LOG_ENTRIES": "5000000", "VARVE_VERIFY_INTERVAL": "off"}.items() <= everything.env(NODE).items()
    telemetry = {"--log-format=json", "--otlp-protocol=grpc", "--trace-sample-ratio=0"}
    assert telemetry <= set(everything.container(NODE)["args"])
    assert telemetry | {"--log-requests", "--tree-cache-disk-mib=4096"} <= set(everything.container(GATEWAY)["args"])


def test_new_credentials_replace_the_gateways_and_are_only_in_a_secret():
    old, new = (chart.render({"blockstore.credentials.AWS_SECRET_ACCESS_KEY": key}) for key in ["old-key", "new-key"])
    assert base64.b64decode(new.of_kind("Secret")["varve-blockstore"]["data"]["AWS_SECRET_ACCESS_KEY"]) == b"new-key"
    assert "new-key" not in json.dumps(new.objects)
    assert (old.pods[GATEWAY] == new.pods[GATEWAY], old.pods[NODE] == new.pods[NODE]) == (False, True)


def test_a_clouds_identity_goes_to_the_gateways_only():
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/lake"}
    accounts = chart.render({"gateway.serviceAccount.annotations": role}).of_kind("ServiceAccount")
    assert {name: found["metadata"].get("annotations") for name, found in accounts.items()} == {
        GATEWAY: role,
        NODE: None,
    }


def test_a_gateway_is_not_killed_while_it_drains():
    manifests = chart.render({"gateway.shutdown": {"delaySeconds": 45, "timeoutSeconds": 300}})
    assert {"--shutdown-delay=45s", "--shutdown-timeout=300s"} <= set(manifests.container(GATEWAY)["args"])
    assert manifests.pods[GATEWAY]["spec"]["terminationGracePeriodSeconds"] > 345


def test_the_autoscaler_owns_the_number_of_gateways(defaults, everything):
    assert defaults.only("Deployment")["spec"]["replicas"] == 2
    assert "replicas" not in everything.only("Deployment")["spec"]
    assert everything.only("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"] == GATEWAY


def test_only_the_api_is_published(everything):
    service = everything.of_kind("Service")["varve"]["spec"]
    assert (service["type"], service["externalTrafficPolicy"]) == ("LoadBalancer", "Local")
    assert service["ports"] == [{"name": "https", "appProtocol": "https", "port": 443, "targetPort": "api"}]
    rules = everything.only("Ingress")["spec"]["rules"]
    assert [rule["host"] for rule in rules] == ["lake.test", "*.lake.test"]
    assert rules[1]["http"]["paths"][0]["backend"] == {"service": {"name": "varve", "port": {"name": "https"}}}


def test_network_policies_admit_the_releases_own_pods(everything):
    policies = {name: found["spec"]["ingress"] for name, found in everything.of_kind("NetworkPolicy").items()}
    [peer] = policies[NODE][0]["from"]
    assert everything.selected_by(peer["podSelector"]["matchLabels"]) == everything.pods.keys()
    test, clients = policies[GATEWAY][0]["from"]
    assert everything.selected_by(test["podSelector"]["matchLabels"]) == {"varve-test"}
    assert clients == {"podSelector": {"matchLabels": {"team": "data"}}}


@pytest.mark.parametrize(("how", "zones"), [("preferred", "ScheduleAnyway"), ("required", "DoNotSchedule")])
def test_pods_spread_over_hosts_and_zones(how, zones):
    manifests = chart.render({"node.spread": {"hosts": how, "zones": how}, "node.affinity": {"nodeAffinity": {}}})
    spec = manifests.pods[NODE]["spec"]
    [term] = spec["affinity"]["podAntiAffinity"][f"{how}DuringSchedulingIgnoredDuringExecution"]
    [constraint] = spec["topologySpreadConstraints"]
    assert "nodeAffinity" in spec["affinity"]
    assert constraint["whenUnsatisfiable"] == zones
    for rule, key in [(term.get("podAffinityTerm", term), "hostname"), (constraint, "zone")]:
        assert rule["topologyKey"].endswith(key)
        assert manifests.selected_by(rule["labelSelector"]["matchLabels"]) == {NODE}


def test_a_restore_stops_the_gateways_and_reaches_the_blockstore_as_they_do(everything):
    restoring = {"restore": {"enabled": True, "backup": "chosen"}, "secrets.encryption.existingSecret": "my-old"}
    manifests = chart.render(chart.EVERYTHING | restoring)
    assert manifests.only("Deployment")["spec"]["replicas"] == 0
    assert not manifests.of_kind("HorizontalPodAutoscaler")
    job = manifests.pods["varve-restore"]["spec"]
    assert job["serviceAccountName"] == GATEWAY
    assert "--backup=chosen" in job["initContainers"][0]["args"]
    assert job["initContainers"][0]["envFrom"] == everything.container(GATEWAY)["envFrom"]


def test_a_digest_wins_over_the_tag():
    digest = "sha256:" + "0" * 64
    pods = chart.render({"image.tag": "v2", "image.digest": digest}).pods.values()
    assert {container["image"] for container in chart.containers_of(pods)} == {f"varve@{digest}"}


def test_prometheus_scrapes_each_pod_once_and_alerts_on_this_release_only(everything):
    monitor = everything.only("ServiceMonitor")["spec"]
    scraped = {
        name
        for name, service in everything.of_kind("Service").items()
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    }
    assert scraped == {NODE, GATEWAY}

    source = (chart.CHART / "files" / "alerts.yaml").read_text()
    expected = yaml.safe_load(source.replace('job=~".*varve.*"', 'job=~"varve-(node|gateway)",namespace="lake"'))
    assert everything.only("PrometheusRule")["spec"] == expected
    assert all('namespace="lake"' in rule["expr"] for group in expected["groups"] for rule in group["rules"])


def test_the_dashboard_arrives_whole(everything):
    found = everything.of_kind("ConfigMap")["varve-dashboard"]
    assert found["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert found["data"] == {"varve.json": (chart.CHART / "files" / "dashboard.json").read_text()}
