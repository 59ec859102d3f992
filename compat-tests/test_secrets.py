"""Rotating the two secrets, and regaining control with them, by the steps in docs/security.md."""

from harness.cluster import ENCRYPTION_ENV, Cluster
from harness.lake import Lake
from harness.operator import CLUSTER_SECRET, Exit, Operator, assert_refused
from harness.rest import Rest, bearer, fetch, log_in
from harness.s3 import Keys
from harness.serve import ADMIN, OperatedServe, Serve
from harness.users import Users, deny
from harness.workload import Workload

OLD, NEW = ENCRYPTION_ENV["VARVE_ENCRYPTION_SECRET"], "the-new-secret-0123456789abcdef"


def secrets(kind, main, other):
    return {f"VARVE_{kind}_SECRET": main, f"VARVE_OTHER_{kind}_SECRET": other}


def restart(process, env):
    process.stop()
    process.env = process.env | env
    process.start()


class Rotating(Cluster):
    operator_env = {}

    @property
    def operator(self):
        return super().operator.with_env(self.operator_env)


def test_the_cluster_secret_is_rotated_while_a_client_writes(sandbox, minio):
    cluster = Rotating(sandbox, minio)
    repo = cluster.lake.new_repository()
    old_gateway, new_gateway = (Lake([address], ADMIN, "") for address in cluster.gateways)

    def roll_nodes(lake, *steps):
        with Workload(lake, repo.through(lake.address), light=True) as workload:
            for process in cluster.nodes.values():
                restart(process, secrets("CLUSTER", *steps))
                cluster.wait_until_caught_up()
            workload.wait_for_progress()
        assert workload.errors == []
        workload.check_nothing_lost()

    roll_nodes(old_gateway, CLUSTER_SECRET, NEW)
    cluster.operator_env = secrets("CLUSTER", NEW, "")
    restart(cluster.gateways[new_gateway.address], cluster.operator_env)
    cluster.wait_until_ready()
    repo = new_gateway.new_repository()
    roll_nodes(old_gateway, NEW, CLUSTER_SECRET)
    restart(cluster.gateways[old_gateway.address], cluster.operator_env)
    repo = new_gateway.new_repository()
    roll_nodes(new_gateway, NEW, "")
    assert_refused(
        cluster.operator.with_env(secrets("CLUSTER", CLUSTER_SECRET, "")).run("cluster", "status"),
        "secret",
        code=Exit.DENIED,
    )


def test_the_encryption_secret_is_rotated_and_each_gateway_honours_what_the_other_gave(sandbox, minio):
    cluster = Cluster(sandbox, minio, gateway_flags=["--presign", "gateway"])
    repo = cluster.lake.new_repository()
    repo.upload("main", "a", b"1")
    keys, first_token = [ADMIN], log_in(cluster.lake.address, ADMIN)["token"]

    def check():
        for giver, taker in [list(cluster.gateways), reversed(cluster.gateways)]:
            keys.append(Users(Lake([giver], ADMIN, "")).user().keys)
            for key in keys:
                Rest(taker, key).call("GET", "/user")
            Rest(taker, ADMIN).call("GET", "/user", headers=bearer(log_in(giver, ADMIN)["token"]))
            assert fetch(repo.through(giver).read_url("main", "a").replace(giver, taker)) == b"1"

    def roll(main, other):
        for process in cluster.gateways.values():
            restart(process, secrets("ENCRYPTION", main, other))
            cluster.wait_until_ready()
            check()

    roll(OLD, NEW)
    roll(NEW, OLD)
    cluster.lake.rest.call("GET", "/user", headers=bearer(first_token))

    early = cluster.gateway_env | secrets("ENCRYPTION", NEW, "")
    assert_refused(
        sandbox.run_varve(cluster.gateway_arguments("127.0.0.1:0", cluster.blockstore), early),
        "VARVE_ENCRYPTION_SECRET",
    )
    assert_refused(cluster.operator.with_env(early).run("cluster", "reencrypt"), "VARVE_ENCRYPTION_SECRET")
    operator = cluster.operator.with_env(secrets("ENCRYPTION", NEW, OLD))
    assert [operator.json("cluster", "reencrypt")["keys"] for _ in range(2)] == [len(keys), 0]
    check()
    roll(NEW, "")
    cluster.lake.rest.call("GET", "/user", 401, headers=bearer(first_token))


def recovered(operator, address, *arguments):
    key = operator.json("cluster", "recover-admin", *arguments)
    return Rest(address, Keys(key["access_key_id"], key["secret_access_key"]))


def test_an_operator_undoes_a_policy_that_shuts_everyone_out(sandbox):
    server = OperatedServe(sandbox)
    lake = server.lake
    Users(lake).bind_everyone(deny("*", "*"))
    lake.rest.call("GET", "/auth/policies", 401)
    for env in [{}, {"VARVE_ENCRYPTION_SECRET": "wrong"}]:
        assert_refused(server.operator.with_env(env).run("cluster", "recover-admin"), "VARVE_ENCRYPTION_SECRET")

    rescuer = recovered(server.operator.with_env(server.encryption_env()), lake.address, "rescuer")
    rescuer.call("GET", "/repositories", 401)
    (policy,) = rescuer.results("/auth/policies")
    rescuer.call("DELETE", f"/auth/policies/{policy['id']}", 204)
    records = lake.rest.results("/audit", resource="arn:lakefs:auth:::user/rescuer")
    assert [(record["operation"], record["detail"]) for record in records] == [
        ("recoverAdmin", f"key {rescuer.keys.id}")
    ]


def test_the_owner_of_a_stopped_server_gets_a_new_key(sandbox):
    server = Serve(sandbox)
    server.process.stop()
    admin = recovered(Operator(sandbox, {}), server.address, "--data-dir", server.data_dir)
    server.start()
    assert len(admin.results("/auth/users/admin/credentials")) == 2


def test_a_lost_encryption_secret_costs_the_keys_and_nothing_else(sandbox):
    server = Serve(sandbox)
    repo, user = server.lake.new_repository(), Users(server.lake).user("Viewers")
    repo.commit("main", {"a": b"1"})
    server.process.stop()
    (server.data_dir / "encryption-secret").unlink()
    env = {"VARVE_ENCRYPTION_SECRET": NEW}
    admin = recovered(Operator(sandbox, env), server.address, "--data-dir", server.data_dir, "--revoke-all-keys")
    server.process.env = server.process.env | env
    server.start()
    for old in [server.lake, user]:
        old.rest.call("GET", "/user", 401)
    user.keys = Users(Lake([server.address], admin.keys, "")).key(user.name)
    assert user.view(repo).contents() == {"a": b"1"}
