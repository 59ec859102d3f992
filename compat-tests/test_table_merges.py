"""Merging branches that have both written one Delta table."""

import pytest

from harness.catalog import Warehouse
from harness.delta import Table
from harness.delta_log import add, creation, log, log_path, remove
from harness.hooks import action, lua


@pytest.fixture
def table(lake, repo):
    table = Table(lake, repo)
    table.create({1: "a"})
    table.append({2: "b"})
    repo.commit("main")
    repo.branch("job")
    return table


def files(repo, ref):
    return [(entry["path"], entry["checksum"]) for entry in repo.objects(ref, prefix="events/")]


@pytest.mark.parametrize(("strategy", "winner"), [("source-wins", "job"), ("dest-wins", "main")])
def test_a_conflict_names_the_table_and_a_strategy_takes_it_whole(table, repo, strategy, winner):
    # The loser has the longer log, whose end would outlive a merge of files.
    for branch in ["main", "job"]:
        for number in range(1 if branch == winner else 3):
            table.append({10 + number: branch}, branch)
        repo.commit(branch, {f"of-{branch}": b"1"})
    before, expected = repo.head(), files(repo, winner)

    refusal = repo.merge("job", "main", 409)
    assert (refusal["tables"], refusal["conflicts"], repo.head()) == (["events"], ["events/"], before)
    assert 'the table "events" can only be taken whole' in refusal["message"]
    changes = repo.diff("main", "job")
    assert changes.pop("of-job") == "added"
    assert set(changes.values()) == {"conflict"}

    repo.merge("job", "main", strategy=strategy)
    assert files(repo, "main") == expected
    assert table.rows() == [(1, "a"), (2, "b"), (10, winner)]
    assert repo.paths(prefix="of-") == ["of-job", "of-main"]


def test_a_vacuum_conflicts_with_a_restore_that_shares_no_path_with_it(table, repo):
    table.open().delete("id = 1")
    repo.commit("main")
    repo.merge("main", "job")
    table.open().vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    table.open("job").restore(1)
    for branch in ["main", "job"]:
        repo.commit(branch)
    assert repo.merge("job", "main", 409)["tables"] == ["events"]
    repo.merge("job", "main", strategy="source-wins")
    assert table.rows() == [(1, "a"), (2, "b")]


def test_a_checkpoint_or_a_note_beside_the_table_is_no_conflict(table, repo):
    table.open().create_checkpoint()
    repo.commit("main", {"events/README.md": b"about"})
    table.append({3: "c"}, "job")
    repo.commit("job")
    repo.merge("job", "main")
    assert (len(table.rows()), repo.read("main", "events/README.md")) == (3, b"about")


def test_a_revert_or_a_cherry_pick_cannot_leave_a_gap(table, repo):
    commits = []
    for number in [3, 4]:
        table.append({number: "new"})
        commits.append(repo.commit("main"))
    for branch, operation, commit in [("main", "revert", commits[0]), ("job", "cherry-pick", commits[1])]:
        refusal = repo.call("POST", f"/branches/{branch}/{operation}", 409, json={"ref": commit, "parent_number": 1})
        assert refusal["tables"] == ["events"]
    repo.call("POST", "/branches/job/cherry-pick", 201, json={"ref": commits[0]})
    repo.call("POST", "/branches/main/revert", 204, json={"ref": commits[1], "parent_number": 1})
    assert table.rows() == table.rows("job") == [(1, "a"), (2, "b"), (3, "new")]


def test_two_tables_of_one_name_conflict_though_their_versions_line_up(lake, repo):
    table = Table(lake, repo)
    repo.branch("job")
    table.create({1: "a"})
    table.append({2: "b"})
    table.open().create_checkpoint()
    repo.commit("main", {log_path("events/", 0): None})
    table.create({3: "c"}, "job")
    repo.commit("job")
    assert repo.merge("job", "main", 409)["tables"] == ["events"]


def test_a_data_file_may_have_any_name(repo):
    repo.commit("main", log("t/", [*creation(), add("000000_0", 1)], [remove("000000_0")]) | {"t/000000_0": b"rows"})
    repo.branch("job")
    repo.commit("main", {"t/000000_0": None})
    repo.commit("job", log("t/", [add("000000_0", 1)], first=2))
    assert repo.merge("job", "main", 409)["tables"] == ["t"]


@pytest.mark.parametrize("strategy", ["source-wins", "dest-wins"])
def test_a_table_at_the_root_takes_neither_the_catalog_nor_the_hooks_with_it(repo, strategy):
    repo.branch("job", repo.commit("main", log("", creation())))
    for branch in ["main", "job"]:
        Warehouse(repo, branch).namespace(branch)
        repo.commit(branch, log("", [add(branch, 1)], first=1) | action("pre-create-tag", lua("print()"), name=branch))
    assert [path for path, change in repo.diff("main", "job").items() if change == "conflict"] == [log_path("", 1)]
    assert repo.merge("job", "main", 409)["tables"] == ["/"]
    repo.merge("job", "main", strategy=strategy)
    assert [len(repo.paths(prefix=folder)) for folder in ["_varve_tables/", "_lakefs_actions/"]] == [2, 2]


def test_a_checkpoint_is_not_merged_into_a_log_that_has_lost_its_version(table, repo):
    table.open("job").create_checkpoint()
    repo.commit("job", {"events/_delta_log/_last_checkpoint": None})
    table.append({3: "c"})
    table.open().create_checkpoint()
    repo.commit("main", {log_path("events/", version): None for version in [0, 1]})
    assert repo.merge("job", "main", 409)["tables"] == ["events"]
