"""Renaming an object or a prefix in one step."""

from functools import partial

import pytest

from harness.racing import at_once, meanwhile

RENAME = "/branches/main/objects/rename"


def request(source, destination, **fields):
    return {"type": "common_prefix", "source": source, "destination": destination} | fields


def rename(repo, source, destination, status=204, **fields):
    return repo.call("POST", RENAME, status, json=request(source, destination, **fields))


def test_a_prefix_moves_with_its_uncommitted_changes_and_can_be_reset(repo):
    head = repo.commit("main", dict.fromkeys(["dir", "dir/a", "dir/gone", "dir/한글/x", "dir0"], b"committed"))
    repo.delete("main", "dir/gone")
    repo.upload("main", "dir/staged", b"staged")
    repo.call("PUT", "/branches/main/objects/stat/user_metadata", 201, path="dir/a", json={"set": {"k": "v"}})
    moved = [found | {"path": found["path"].replace("dir/", "새/")} for found in repo.objects()]

    rename(repo, "dir/", "새/")
    assert repo.objects() == sorted(moved, key=lambda found: found["path"])
    removed, added = ["dir/a", "dir/gone", "dir/한글/x"], ["새/a", "새/staged", "새/한글/x"]
    assert repo.uncommitted() == dict.fromkeys(removed, "removed") | dict.fromkeys(added, "added")
    repo.call("PUT", "/branches/main", 204, json={"type": "reset"})
    assert (repo.head(), repo.objects()) == (head, repo.objects(head))


@pytest.mark.parametrize(
    ("source", "destination", "kind", "paths"),
    [
        ("a", "z", "object", ["z", "a/a/x", "a/x", "ab"]),
        ("a", "z", "common_prefix", ["z", "z/a/x", "z/x", "zb"]),
        ("a/", "a/a/", "common_prefix", ["a", "a/a/a/x", "a/a/x", "ab"]),
        ("a/", "", "common_prefix", ["a", "a/x", "x", "ab"]),
        ("", "all/", "common_prefix", ["all/a", "all/a/a/x", "all/a/x", "all/ab"]),
    ],
)
def test_what_moves_where(repo, source, destination, kind, paths):
    contents = [b"a", b"a/a/x", b"a/x", b"ab"]
    repo.commit("main", {data.decode(): data for data in contents})
    rename(repo, source, destination, type=kind)
    assert repo.contents(repo.commit("main")) == dict(zip(paths, contents, strict=True))


def test_nothing_is_overwritten_unasked(repo):
    repo.commit("main", {"from/a": b"from", "from/b": b"from", "to/other": b"to"})
    repo.upload("main", "to/b", b"to")
    before = repo.state()
    assert "to/b" in rename(repo, "from/", "to/", 409)["message"]
    assert repo.state() == before
    rename(repo, "from/", "to/", overwrite=True)
    assert repo.contents() == {"to/a": b"from", "to/b": b"from", "to/other": b"to"}


def test_there_and_back_is_no_change(repo):
    repo.commit("main", {"a/x": b"1"})
    rename(repo, "a/", "b/")
    rename(repo, "b/", "a/")
    assert repo.uncommitted() == {}
    repo.call("POST", "/branches/main/commits", 400, json={"message": "m"})


def test_bad_requests(unchanged_repo):
    for status, body in [
        (404, request("absent/", "to/")),
        (404, request("fil", "to", type="object")),
        (400, request("file", "file")),
        (400, request("file", "")),
        (400, request("file", "", type="object")),
        (400, request("", "d" * 4095)),
        (400, request("file", "to", type="folder")),
        (400, {"source": "file", "destination": "to"}),
    ]:
        unchanged_repo.call("POST", RENAME, status, json=body)
    unchanged_repo.call("POST", "/branches/v1/objects/rename", 404, json=request("file", "to"))


def test_readers_see_all_of_it_or_none(lake, repo):
    repo.commit("main", {f"0/{name}": b"" for name in "abc"})
    reader = repo.through(lake.gateways[-1])
    with meanwhile(reader.paths) as listings:
        for step in range(8):
            repo.upload("main", f"{step}/a", b"%d" % step)
            rename(repo, f"{step}/", f"{step + 1}/")
    steps = [listing[0][0] for listing in listings]
    assert listings == [[f"{step}/{name}" for name in "abc"] for step in steps]
    assert (steps, steps[-1]) == (sorted(steps), "8")


def test_racing_writers_lose_nothing(lake, repo):
    writer, names = repo.through(lake.gateways[-1]), [f"{racer}-{turn}" for racer in range(3) for turn in range(4)]
    repo.commit("main", {"in/first": b"first"})

    def write(racer):
        for name in (name for name in names if name.startswith(racer)):
            writer.upload("main", f"in/{name}", name.encode())

    def move():
        # It may give way to the writers, for as long as they last.
        while (status := repo.send("POST", RENAME, json=request("in/", "out/")).status) == 409:
            pass
        return status

    assert at_once([move, *(partial(write, racer) for racer in "012")])[0] == 204
    contents = repo.contents()
    assert contents.pop("out/first") == b"first"
    found = sorted((path.partition("/")[2], data) for path, data in contents.items())
    assert found == [(name, name.encode()) for name in names]


def test_of_racing_renames_one_wins(lake, repo):
    repo.commit("main", {"from/a": b"1"})
    racers = [repo.through(address) for address in lake.gateways * 3]
    calls = [partial(each.send, "POST", RENAME, json=request("from/", f"{n}/")) for n, each in enumerate(racers)]
    statuses = [response.status for response in at_once(calls)]
    assert sorted(statuses) == [204] + [404] * (len(racers) - 1)
    assert repo.contents() == {f"{statuses.index(204)}/a": b"1"}
