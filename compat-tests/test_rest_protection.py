"""Protected branches, which take whole commits and nothing else."""

from functools import partial

from harness import changes
from harness.multipart import Upload
from harness.polling import wait_for
from harness.racing import at_once
from harness.repository import BINARY
from harness.s3 import s3_error

RULES = "/settings/branch_protection"
OLD_RULES = "/branch_protection"


def patterns(repo, route=RULES):
    return [rule["pattern"] for rule in repo.call("GET", route)]


def etag(repo):
    return repo.send("GET", RULES).headers["ETag"]


def test_every_write_is_refused_at_once_and_force_does_not_help(lake, unchanged_repo):
    repo = unchanged_repo.through(lake.gateways[-1])
    writes = [*changes.writes(repo), changes.HARD_RESET]
    unchanged_repo.protect("main")
    for change in changes.UNFORCEABLE_WRITES:
        assert change.send(repo, 403)["message"] == "cannot write to protected branch"
    for force in [None, True]:
        for change in writes:
            assert change.send(repo, 403, force)["message"] == "cannot write to protected branch"
        assert changes.COMMIT.send(repo, 403, force)["message"] == "cannot commit to protected branch"
    tree = repo.get_commit("main")["meta_range_id"]
    repo.call("POST", "/branches/main/commits", 403, source_metarange=tree, json={"message": "m"})
    changes.assert_s3_cannot_write(lake, repo)


def test_whole_commits_still_land(repo, store, folder):
    store.write(f"{folder}/a", b"imported")
    repo.protect("main")
    repo.branch("dev")
    repo.commit("dev", {"a": b"1"})
    for change in changes.whole_commits(f"{folder}/a"):
        change.send(repo)
    wait_for("the import", repo.paths)
    operations = [entry["operation"] for entry in reversed(repo.reflog())]
    assert operations == ["create", "merge", "revert", "cherry_pick", "rollback", "import"]
    assert repo.contents() == {"imported": b"imported"}


def test_a_protected_branch_can_be_deleted_and_is_protected_when_restored(repo):
    repo.branch("release")
    repo.protect("release")
    repo.call("DELETE", "/branches/release", 204)
    repo.call("POST", "/branches/release/restore", 201)
    repo.call("POST", "/branches/release/objects", 403, path="a", body=b"1", headers=BINARY)


def test_work_begun_before_the_rule_is_held_until_it_is_lifted(lake, repo):
    repo.upload("main", "staged", b"1")
    upload = Upload(lake, repo.at("main/parts"))
    part = upload.part(1, b"2")
    repo.protect("main")
    with s3_error(403, "AccessDenied"):
        upload.complete(part)
    changes.COMMIT.send(repo, 403)
    assert repo.paths() == ["staged"]

    repo.through(lake.gateways[-1]).protect()
    upload.complete(part)
    assert repo.contents(repo.commit("main")) == {"parts": b"2", "staged": b"1"}


def test_a_rule_stops_an_upload_that_is_in_flight(repo):
    def body():
        yield b"begun"
        repo.protect("main")
        yield b" and ended"

    repo.call("POST", "/branches/main/objects", 403, path="a", body=body(), headers=BINARY)
    assert repo.paths() == []


def test_patterns_cover_branches_made_later(repo):
    repo.protect("release/*", "v?", "{prod,stage}-[a-c]")
    expected = dict.fromkeys(["release/1", "release/2/fix", "v1", "prod-a", "stage-c"], 403)
    expected |= dict.fromkeys(["releases", "pre/release/1", "v12", "V1", "prod-d"], 201)
    for name, status in expected.items():
        repo.branch(name)
        for spelling in {name, name.replace("/", "..")}:
            repo.call("POST", f"/branches/{spelling}/objects", status, path="a", body=b"1", headers=BINARY)


def test_bad_rules_leave_the_old_ones(repo):
    repo.protect("main")
    before = etag(repo)
    for bad in ["", "a b", "[a", "{a,b", "x" * 256]:
        repo.protect("good", bad, status=400)
        repo.call("POST", OLD_RULES, 400, json={"pattern": bad})
    repo.protect(*map(str, range(257)), status=400)
    # Each is allowed alone, and together they would slow every write.
    repo.protect(*(start * 40 + "{a,b}" * 6 for start in "xy"), status=400)
    for body in [b"", b"{}", b"[{}]", b'["main"]']:
        repo.call("PUT", RULES, 400, body=body)
    assert (patterns(repo), etag(repo)) == (["main"], before)


def test_the_etag_guards_against_a_lost_update(lake, repo):
    unset = etag(repo)
    assert patterns(repo) == []

    def replace(pattern):
        racer = repo.through(lake.gateways[int(pattern) % len(lake.gateways)])
        return racer.send("PUT", RULES, json=[{"pattern": pattern}], headers={"If-Match": unset}).status

    statuses = at_once(partial(replace, str(number)) for number in range(6))
    assert sorted(statuses) == [204] + [412] * 5
    for stale in [unset, '""', "nonsense"]:
        repo.protect("late", status=412, headers={"If-Match": stale})
    assert patterns(repo) == [str(statuses.index(204))]
    repo.protect(headers={"If-Match": etag(repo)})
    assert patterns(repo) == []


def test_the_old_routes_change_one_rule_and_lose_none(repo):
    names = ["a", "b", "c", "d", "e", "main"]
    at_once(partial(repo.call, "POST", OLD_RULES, 204, json={"pattern": name}) for name in [*names, "a"])
    assert patterns(repo) == patterns(repo, OLD_RULES) == names
    changes.COMMIT.send(repo, 403)
    repo.call("DELETE", OLD_RULES, 204, json={"pattern": "main"})
    repo.call("DELETE", OLD_RULES, 404, json={"pattern": "main"})
    changes.COMMIT.send(repo)
    assert patterns(repo) == names[:-1]
    repo.call("GET", f"{OLD_RULES}/set_allowed", 204)
