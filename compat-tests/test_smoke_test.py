"""`varve smoke-test`."""

import trustme

from harness.certificates import Certificates
from harness.operator import Exit, Operator, assert_refused
from harness.ports import free_address
from harness.serve import ADMIN, ADMIN_ENV, Serve

KEYS_ENV = {"VARVE_ACCESS_KEY_ID": ADMIN.id, "VARVE_SECRET_ACCESS_KEY": ADMIN.secret}


def test_it_commits_and_leaves_no_repository_or_says_which_step_failed(sandbox):
    lake = Serve(sandbox).lake
    client = Operator(sandbox, KEYS_ENV | {"VARVE_ENDPOINT": lake.url})
    assert client.text("smoke-test").count("ok: ") == 5
    assert len(lake.rest.call("GET", "/audit", action="fs:CreateCommit")["results"]) == 1

    unknown = client.run("smoke-test", "--secret-access-key", "wrong")
    assert_refused(unknown, "cannot create the repository", "error authenticating request", code=Exit.DENIED)
    deny = {"effect": "deny", "action": ["fs:WriteObject"], "resource": "*"}
    lake.rest.call("POST", "/auth/policies", 201, json={"id": "deny", "statement": [deny]})
    lake.rest.call("PUT", "/auth/users/admin/policies/deny", 201)
    assert_refused(client.run("smoke-test"), "cannot write an object", "fs:WriteObject", code=Exit.DENIED)
    assert lake.rest.results("/repositories") == []
    unanswered = client.run("smoke-test", "--endpoint", f"http://{free_address()}", "--timeout", "1s")
    assert_refused(unanswered, "is not ready", code=Exit.UNAVAILABLE)


def test_it_waits_for_a_gateway_and_checks_its_certificate_by_the_public_name(sandbox):
    address, files = free_address(), Certificates(sandbox.directory / "tls", trustme.CA(), "lake.test")
    sandbox.add_varve("serve", ["serve", "--listen", address], ADMIN_ENV | files.https_env).start()
    client = Operator(sandbox, KEYS_ENV | {"VARVE_CONNECT_TO": address, "VARVE_ENDPOINT": "https://lake.test:8443"})
    client.text("smoke-test", "--ca-cert", files.ca)
    assert_refused(client.run("smoke-test", "--timeout", "2s"), "certificate")
    other_name = ["--endpoint", "https://other.test", "--timeout", "2s"]
    assert_refused(client.run("smoke-test", "--ca-cert", files.ca, *other_name), "certificate")
    assert_refused(client.run("smoke-test", "--ca-cert", files.key), "holds no certificate")
