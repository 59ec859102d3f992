"""`--tree-cache-dir`."""

import shutil

from harness.operator import assert_refused
from harness.polling import wait_for
from harness.ports import free_address
from harness.serve import ADMIN_ENV, Serve


def committed_and_stopped(sandbox):
    """Also gives the one copy in the cache."""
    cache = sandbox.directory / "cache"
    serve = Serve(sandbox, "--tree-cache-dir", str(cache))
    repo = serve.lake.new_repository(storage_namespace="local://lake")
    repo.commit("main", {"a": b"1"})
    (copy,) = wait_for("a copy", lambda: [path for path in cache.glob("*/*/*") if path.stat().st_size])
    serve.process.stop()
    return serve, repo, copy


def test_it_answers_after_a_restart_without_the_blockstores_files(sandbox):
    serve, repo, _ = committed_and_stopped(sandbox)
    shutil.rmtree(serve.data_dir / "blockstore/lake/_varve/trees")
    serve.start()
    assert repo.contents() == {"a": b"1"}


def test_a_damaged_copy_is_replaced(sandbox):
    serve, repo, copy = committed_and_stopped(sandbox)
    whole = copy.read_bytes()
    copy.write_bytes(whole[:-3])
    serve.start()
    assert repo.contents() == {"a": b"1"}
    wait_for("a whole copy", lambda: copy.read_bytes() == whole)


def test_a_directory_that_cannot_be_used_is_named(sandbox):
    (sandbox.directory / "file").write_text("")
    Serve(sandbox, "--tree-cache-dir", "taken")
    for directory, cause in [("file", "--tree-cache-dir"), ("taken", "another process")]:
        arguments = ["serve", "--data-dir", "second", "--listen", free_address(), "--tree-cache-dir", directory]
        assert_refused(sandbox.run_varve(arguments, ADMIN_ENV), cause)
