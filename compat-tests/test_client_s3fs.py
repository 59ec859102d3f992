"""s3fs, and pandas through it."""

import pandas as pd
import pytest
import s3fs

from harness.environment import REGION
from harness.local_tree import read_tree
from harness.s3 import MIN_PART_BYTES


@pytest.fixture
def options(lake):
    return {
        "endpoint_url": lake.url,
        "key": lake.keys.id,
        "secret": lake.keys.secret,
        "client_kwargs": {"region_name": REGION},
        "config_kwargs": {"retries": {"total_max_attempts": 1}},
        "use_listings_cache": False,
    }


@pytest.fixture
def fs(options):
    return s3fs.S3FileSystem(**options)


def test_a_tree_is_put_listed_copied_removed_and_fetched(fs, repo, local_files, tmp_path):
    main = f"{repo.name}/main"
    fs.put(str(tmp_path / "local"), f"{main}/in", recursive=True)
    assert repo.contents() == {f"in/{name}": data for name, data in local_files.items()}
    assert fs.ls(repo.name) == [main]
    assert fs.glob(f"{main}/in/*/x") == [f"{main}/in/p=a%20b/x", f"{main}/in/한글/x"]
    assert (fs.isdir(f"{main}/in/deep"), fs.isfile(f"{main}/in/empty")) == (True, True)
    assert fs.du(main) == sum(map(len, local_files.values()))

    fs.copy(f"{main}/in", f"{main}/out", recursive=True)
    fs.rm(f"{main}/in", recursive=True)
    assert not fs.exists(f"{main}/in")
    fs.get(f"{main}/out", str(tmp_path / "fetched"), recursive=True)
    assert read_tree(tmp_path / "fetched") == local_files


def test_a_file_is_written_in_parts_appended_to_and_read_at_an_offset(fs, repo, large):
    path = f"{repo.name}/main/large"
    with fs.open(path, "wb", block_size=MIN_PART_BYTES) as file:
        file.write(large)
        assert repo.paths() == []
    with fs.open(path, "ab") as file:
        file.write(b"the end")
    assert repo.read("main", "large") == large + b"the end"
    with fs.open(path, block_size=1024) as file:
        file.seek(-10, 2)
        assert file.read() == large[-3:] + b"the end"


def test_a_reader_notices_that_its_file_was_replaced(fs, repo):
    repo.upload("main", "a", b"first")
    with fs.open(f"{repo.name}/main/a", cache_type="none") as file:
        assert file.read(2) == b"fi"
        repo.upload("main", "a", b"other")
        with pytest.raises(s3fs.utils.FileExpired):
            file.read(2)


@pytest.mark.parametrize("in_parts", [False, True], ids=["whole", "in-parts"])
def test_an_exclusive_write_of_an_existing_file_is_refused(fs, unchanged_repo, large, in_parts):
    path = f"{unchanged_repo.name}/main/file"
    with pytest.raises(FileExistsError), fs.open(path, "xb", block_size=MIN_PART_BYTES) as file:
        file.write(large if in_parts else b"new")


def test_refusals_arrive_as_the_right_exceptions(fs, unchanged_repo):
    name = unchanged_repo.name
    with pytest.raises(FileNotFoundError):
        fs.cat(f"{name}/main/absent")
    with pytest.raises(PermissionError):
        fs.pipe_file(f"{name}/v1/file", b"new")


def test_pandas_reads_a_tag_after_the_branch_has_moved(options, repo):
    def url(ref):
        return f"s3://{repo.name}/{ref}/trips.parquet"

    trips = pd.DataFrame({"city": ["Oslo", "Lima"], "fare": [12, 7]})
    trips.to_parquet(url("main"), storage_options=options)
    repo.tag("v1", repo.commit("main"))
    trips.head(1).to_parquet(url("main"), storage_options=options)
    assert pd.read_parquet(url("v1"), storage_options=options).equals(trips)
    assert pd.read_parquet(url("main"), storage_options=options).equals(trips.head(1))
