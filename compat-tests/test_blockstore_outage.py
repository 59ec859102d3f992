"""The blockstore goes away under a running server."""

from concurrent.futures import ThreadPoolExecutor

from harness.minio import Minio
from harness.repository import BINARY
from harness.serve import ADMIN_ENV, Serve
from harness.wire import send_s3


def test_requests_get_503_change_nothing_and_work_again_afterwards(sandbox):
    minio = Minio(sandbox)
    serve = Serve(sandbox, "--blockstore", minio.new_blockstore(), env=ADMIN_ENV | minio.env)
    serve.process.errors_expected = True
    lake, repo = serve.lake, serve.lake.new_repository()
    repo.commit("main", {"committed": b"1"})
    repo.upload("main", "staged", b"2")
    before = repo.state()
    creation = {"name": lake.new_name(), "storage_namespace": ""}

    minio.process.kill()
    # All at once, because each waits out the gateway's own retries.
    with ThreadPoolExecutor(5) as pool:
        replies = [
            pool.submit(send_s3, lake, "PUT", f"/{repo.name}/main/new", body=b"3"),
            pool.submit(send_s3, lake, "GET", f"/{repo.name}/main/committed"),
            pool.submit(repo.send, "POST", "/branches/main/objects", path="new", body=b"3", headers=BINARY),
            pool.submit(repo.send, "POST", "/branches/main/commits", json={"message": "m"}),
            pool.submit(lake.rest.send, "POST", "/repositories", json=creation),
        ]
    assert [reply.result().status for reply in replies] == [503] * len(replies)

    minio.start()
    assert repo.state() == before
    assert repo.contents(repo.commit("main", {"new": b"3"})) == {"committed": b"1", "new": b"3", "staged": b"2"}
    assert lake.new_repository(**creation).paths() == []
