"""HTTPS on the gateway, and mutual TLS with and between the nodes."""

import io
import select
import socket
import ssl
from contextlib import ExitStack

import boto3
import grpc
import lakefs.client
import pytest
import trustme
import urllib3
from botocore.config import Config
from grpc_health.v1 import health_pb2, health_pb2_grpc

from harness import environment
from harness.certificates import Certificates
from harness.cluster import ENCRYPTION_ENV
from harness.lake import Lake
from harness.local_tree import read_tree
from harness.nodes import Nodes
from harness.operator import Exit, assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.rest import basic_auth, http
from harness.s3 import aws_env
from harness.serve import ADMIN, ADMIN_ENV
from harness.workload import Workload


class Https:
    def __init__(self, sandbox):
        self.address, self.authority = free_address(), trustme.CA()
        self.url = f"https://{self.address}"
        # Clients know only the root, so the server must send the intermediate.
        self.files = Certificates(sandbox.directory / "tls", self.authority.create_child_ca())
        self.files.trust(self.authority)
        self.process = sandbox.add_varve("serve", ["serve", "--listen", self.address], ADMIN_ENV | self.files.https_env)
        self.process.start()
        self.process.wait_until("to be ready", lambda: self.url in self.process.stdout())

    def pool(self, authority):
        context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        return urllib3.PoolManager(ssl_context=context, retries=False)

    def is_signed_by(self, authority):
        try:
            return self.pool(authority).request("GET", f"{self.url}/_health").status == 200
        except urllib3.exceptions.SSLError:
            return False


@pytest.fixture
def https(sandbox):
    return Https(sandbox)


@pytest.mark.parametrize("algorithm", ["CRC32", "SHA256"])
def test_boto3(https, large, algorithm):
    keys = {"aws_access_key_id": ADMIN.id, "aws_secret_access_key": ADMIN.secret}
    s3 = boto3.client(
        "s3",
        endpoint_url=https.url,
        verify=str(https.files.ca),
        config=Config(retries={"total_max_attempts": 1}),
        **keys,
    )
    sent = []
    s3.meta.events.register("before-send.s3", lambda request, **_: sent.append(request.headers["X-Amz-Content-SHA256"]))
    s3.create_bucket(Bucket="lake")
    for data in [b"", b"small", large * 2]:
        fetched = io.BytesIO()
        s3.upload_fileobj(io.BytesIO(data), "lake", "main/a b", {"ChecksumAlgorithm": algorithm})
        s3.download_fileobj("lake", "main/a b", fetched)
        assert fetched.getvalue() == data
        assert "ContentEncoding" not in s3.head_object(Bucket="lake", Key="main/a b")
    # It sends this form over HTTPS only.
    assert b"STREAMING-UNSIGNED-PAYLOAD-TRAILER" in sent
    assert [entry["Key"] for entry in s3.list_objects_v2(Bucket="lake")["Contents"]] == ["main/a b"]
    url = s3.generate_presigned_url("get_object", {"Bucket": "lake", "Key": "main/a b"})
    assert https.pool(https.authority).request("GET", url).data == large * 2


def test_the_aws_cli(https, sandbox, local_files, large, tmp_path):
    env = aws_env("", ADMIN) | {
        "AWS_ENDPOINT_URL": https.url,
        "AWS_CA_BUNDLE": str(https.files.ca),
        "AWS_MAX_ATTEMPTS": "1",
    }
    (tmp_path / "local" / "large").write_bytes(large * 2)
    for arguments in [
        ["mb", "s3://lake"],
        ["sync", "local", "s3://lake/main/"],
        ["sync", "s3://lake/main/", "fetched"],
    ]:
        sandbox.output_of([environment.aws_binary(), "s3", *arguments], env)
    assert read_tree(tmp_path / "fetched") == local_files | {"large": large * 2}


def test_the_lakefs_package_is_given_https_urls(https):
    client = lakefs.client.Client(
        host=https.url, username=ADMIN.id, password=ADMIN.secret, ssl_ca_cert=str(https.files.ca)
    )
    stored = (
        lakefs.Repository("lake", client).create("local://lake").branch("main").object("a").upload(b"1", pre_sign=False)
    )
    url = stored.stat(pre_sign=True).physical_address
    assert url.startswith(https.url)
    assert https.pool(https.authority).request("GET", url).data == b"1"


def test_plain_http_is_told_so_and_a_silent_client_holds_nothing_up(https):
    response = http.request("GET", f"http://{https.address}/api/v1/user", headers=basic_auth(ADMIN))
    assert (response.status, response.data) == (400, b"this port speaks HTTPS: use https://\n")
    with (
        socket.create_connection(https.address.split(":")) as silent,
        socket.create_connection(https.address.split(":")) as stuck,
    ):
        stuck.sendall(b"\x16\x03")
        assert https.is_signed_by(https.authority)
        https.process.stop()
        assert silent.recv(1) == b""


def test_a_certificate_is_replaced_without_a_restart_and_a_broken_one_is_ignored(https):
    second, kept_alive = trustme.CA(), https.pool(https.authority)
    assert kept_alive.request("GET", f"{https.url}/_health").status == 200
    assert not https.is_signed_by(second)
    https.files.issue(second)
    wait_for("the new certificate", lambda: https.is_signed_by(second))
    assert kept_alive.request("GET", f"{https.url}/_health").status == 200

    https.files.key.write_bytes(second.issue_cert("another").private_key_pem.bytes())
    wait_for("a warning", lambda: https.is_signed_by(second) and "does not belong" in https.process.log())
    assert https.is_signed_by(second)


def test_files_that_cannot_be_used_stop_the_start(sandbox):
    one, two = (Certificates(sandbox.directory / name, trustme.CA()) for name in ["one", "two"])
    for flags, reason in [
        (["--tls-cert", one.cert], "together"),
        (["--tls-cert", "absent.pem", "--tls-key", one.key], "cannot read"),
        (["--tls-cert", one.key, "--tls-key", one.key], "not certificates"),
        (["--tls-cert", one.cert, "--tls-key", one.cert], "no unencrypted private key"),
        (["--tls-cert", one.cert, "--tls-key", two.key], "does not belong"),
        (["--admin-listen", "127.0.0.1:0", "--cluster-secret", "s", "--grpc-tls-ca", one.ca], "needs all of"),
    ]:
        assert_refused(sandbox.run_varve(["serve", "--listen", "127.0.0.1:0", *map(str, flags)], {}), reason)


class Secured(Nodes):
    """Every process, and the operator, uses the same files."""

    def __init__(self, sandbox, count, name="127.0.0.1", env=None):
        super().__init__(sandbox, count)
        self.authority = trustme.CA()
        self.files = Certificates(sandbox.directory / "tls", self.authority, name)
        self.env = self.files.grpc_env | (env or {})
        self.lake = Lake(
            [self.add_gateway(f"file://{sandbox.directory}/store", ENCRYPTION_ENV | ADMIN_ENV)], ADMIN, "local://"
        )
        for process in sandbox.processes:
            process.env = process.env | self.env
        self.start()

    @property
    def operator(self):
        return super().operator.with_env(self.env)


def test_a_node_answers_only_those_with_a_certificate_and_is_believed_only_with_one(sandbox):
    cluster = Secured(sandbox, 1, "nodes.varve.test", {"VARVE_GRPC_TLS_NAME": "nodes.varve.test"})
    (node,) = cluster.nodes
    stranger = Certificates(sandbox.directory / "stranger", trustme.CA())
    cluster.lake.new_repository()

    def answers(files):
        shown = [files.key.read_bytes(), files.cert.read_bytes()] if files else []
        credentials = grpc.ssl_channel_credentials(cluster.files.ca.read_bytes(), *shown)
        with grpc.secure_channel(node, credentials, [("grpc.ssl_target_name_override", "nodes.varve.test")]) as channel:
            return health_pb2_grpc.HealthStub(channel).Check.future(health_pb2.HealthCheckRequest()).exception() is None

    assert [answers(files) for files in [cluster.files, stranger, None]] == [True, False, False]
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(node.split(":"))) for _ in range(600)]
        assert answers(cluster.files)
        # They made room, and were not waited out.
        assert [select.select([one], [], [], 0)[0] == [one] for one in [silent[0], silent[-1]]] == [True, False]
    status = ["cluster", "status", "--timeout", "1s"]
    for operator, reason in [
        (Nodes.operator.fget(cluster), "--grpc-tls"),
        (cluster.operator.with_env({"VARVE_GRPC_TLS_CA": str(stranger.ca)}), "TLS handshake"),
        (cluster.operator.with_env({"VARVE_GRPC_TLS_NAME": "other.varve.test"}), "not valid for name"),
        (cluster.operator.with_env({"VARVE_CLUSTER_SECRET": "wrong"}), "secret"),
    ]:
        assert_refused(operator.run(*status), reason, code=Exit.DENIED if reason == "secret" else Exit.UNAVAILABLE)


def test_a_running_cluster_moves_to_another_authority(sandbox):
    cluster, second = Secured(sandbox, 3), trustme.CA()
    repo = cluster.lake.new_repository()
    with Workload(cluster.lake, repo, light=True) as workload:
        cluster.files.trust(cluster.authority, second)
        cluster.files.issue(second)
        cluster.files.trust(second)
        # A restarted node knows only the new authority, so the others must have reloaded.
        leader = cluster.nodes[cluster.leader()]
        leader.stop()
        leader.start()
        cluster.wait_until_caught_up()
        cluster.operator.text("cluster", "transfer-leader", leader.command[leader.command.index("--listen") + 1])
        workload.wait_for_progress()
    assert workload.errors == []
    workload.check_nothing_lost()
