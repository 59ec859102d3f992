"""Both versions of ListObjects, inside one ref and across refs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.wire import send_s3


@pytest.fixture(params=["list_objects", "list_objects_v2"])
def listing(request, lake, repo):
    """Lists keys and common prefixes, and requires the same answer whatever the page size."""

    def in_pages_of(size, query):
        pages = lake.s3.get_paginator(request.param).paginate(Bucket=repo.name, MaxKeys=size, **query)
        names = []
        for page in pages:
            keys = [entry["Key"] for entry in page.get("Contents", [])]
            prefixes = [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
            assert len(keys) + len(prefixes) <= size
            names += sorted(keys + prefixes)
        return names

    def listing(after=None, **query):
        if after:
            query["Marker" if request.param == "list_objects" else "StartAfter"] = after
        names = in_pages_of(1000, query)
        assert in_pages_of(1, query) == in_pages_of(2, query) == names
        return names

    return listing


def test_inside_a_ref(repo, listing):
    commit = repo.commit("main", {"a": b"", "d/1": b"", "d/2": b"", "d-x": b"", "gone/1": b""})
    repo.upload("main", "e/1", b"")
    repo.delete("main", "gone/1")
    everything = ["main/a", "main/d-x", "main/d/1", "main/d/2", "main/e/1"]
    assert listing(Prefix="main/") == listing(Prefix="main/", Delimiter="") == everything
    assert listing(Prefix="main/", Delimiter="/") == ["main/a", "main/d-x", "main/d/", "main/e/"]
    assert listing(Prefix="main/d", Delimiter="-") == ["main/d-", "main/d/1", "main/d/2"]
    assert listing(Prefix="main/", after="main/d/1") == everything[3:]
    assert listing(Prefix=f"{commit}/g") == [f"{commit}/gone/1"]


def test_across_refs(repo, listing):
    repo.commit("main", {"a": b""})
    for branch in ["main-2", "feature/x", "feature/y"]:
        repo.branch(branch)
    assert listing(Delimiter="/") == ["feature/", "main-2/", "main/"]
    assert listing(Prefix="ma", Delimiter="/") == ["main-2/", "main/"]
    assert listing(Prefix="feature/", Delimiter="/") == ["feature/x/", "feature/y/"]
    assert listing(Prefix="feature/x/", Delimiter="/") == ["feature/x/a"]
    assert listing(Prefix="ma") == ["main-2/a", "main/a"]
    assert listing() == ["feature/x/a", "feature/y/a", "main-2/a", "main/a"]


def test_an_unknown_ref_is_empty(listing):
    assert listing(Prefix="absent/") == listing(Prefix="not a ref/", Delimiter="/") == []


@pytest.mark.parametrize("version", ["", "&list-type=2"])
def test_the_bucket_may_end_with_a_slash(lake, repo, version):
    repo.upload("main", "a", b"")
    reply = send_s3(lake, "GET", f"/{repo.name}/?delimiter=&prefix=main%2F{version}")
    assert b"<Key>main/a</Key>" in reply.body


def test_a_page_holds_at_most_a_thousand_keys(lake, repo):
    def copy(path):
        repo.call("POST", "/branches/main/objects/copy", 201, dest_path=path, json={"src_path": "seed"})

    def page_sizes():
        pages = lake.s3.get_paginator("list_objects_v2").paginate(Bucket=repo.name, Prefix="main/", MaxKeys=5000)
        return [page["KeyCount"] for page in pages]

    repo.upload("main", "seed", b"")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, [f"{number:04}" for number in range(1000)]))
    assert page_sizes() == [1000, 1]
    repo.commit("main")
    assert page_sizes() == [1000, 1]
