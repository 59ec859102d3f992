"""Where the web UI stops, it says so."""

import pytest

from harness.bulk import branch_with
from harness.hooks import attempt, lua
from harness.minio import Minio
from harness.pages import visitor_of, within
from harness.serve import ADMIN_ENV, Serve


@pytest.fixture
def visitor(lake):
    return visitor_of(lake)


def test_lines_are_compared_in_small_files_and_the_first_are_shown(visitor, repo):
    repo.commit("main", {"most": b"a", "more": b"a"})
    lines = b"".join(b"%07d\n" % number for number in range(64 << 10))
    repo.commit("main", {"most": lines, "more": lines + b"x"})
    most, more = (visitor.get(within(repo, "diff"), left="main~1", right="main", path=it) for it in ["most", "more"])
    assert "only the first changes" in most.notes
    assert (b"0001990" in most.data, b"0002000" in most.data) == (True, False)
    assert "larger than 512.0 KiB" in more.notes


def test_a_large_image_is_not_shown(visitor, repo):
    repo.upload("main", "a.png", b"\x89PNG\r\n\x1a\n".ljust((32 << 20) + 1, b"\0"))
    page = visitor.get(within(repo, "object"), path="a.png")
    assert page.html.all("figure img") == []
    assert "larger than 32" in page.notes
    assert "no preview" in page.notes


def test_delta_tables_are_looked_for_in_the_first_folders(visitor, repo):
    branch_with(repo, "many", (f"{number}/file" for number in range(63)))
    assert "Only the first" not in visitor.get(within(repo, "tables"), ref="many").notes
    repo.upload("many", "one more/file", b"")
    assert "Only the first 64 folders" in visitor.get(within(repo, "tables"), ref="many").notes


def test_a_long_log_shows_its_end(visitor, repo):
    run, output = attempt(repo, lua('print("START" .. ("x"):rep(64 * 1024) .. "FINISH")'))
    page = visitor.get(within(repo, "run"), id=run["run_id"])
    assert "only its end" in page.notes
    assert (b"STARTx" in page.data, b"xFINISH" in page.data, "STARTx" in output) == (False, True, True)


def test_a_form(visitor, unchanged_repo):
    assert (
        "4194304 bytes"
        in visitor.act(within(unchanged_repo, "changes"), "commit", {"message": "m" * (4 << 20)}, 400).alert
    )
    assert "16384 bytes" in visitor.post("/login", {"key": "k" * (16 << 10)}, 400).alert


@pytest.mark.long
def test_a_large_folder_is_deleted_in_steps(visitor, repo):
    branch_with(repo, "many", (f"dir/{number:05}" for number in range(50_001)))
    answer = visitor.act(within(repo, "objects"), "delete-folder", {"branch": "many", "path": "dir/"}, ref="many")
    assert "Deleted 50,000 objects of dir/. More are left" in answer.notice
    assert repo.paths("many") == ["dir/50000"]


@pytest.mark.long
def test_a_parquet_file_that_is_slow_to_read_still_has_a_page(sandbox):
    minio = Minio(sandbox)
    lake = Serve(sandbox, "--blockstore", minio.new_blockstore(), env=ADMIN_ENV | minio.env).lake
    repo, visitor = lake.new_repository(), visitor_of(lake)
    repo.upload("main", "a.parquet", b"PAR1" * 100)
    with minio.process.frozen():
        assert "takes too long to decode" in visitor.get(within(repo, "object"), path="a.parquet").notes
