"""The `lakefs` package and the generated SDK beneath it, as their users call them."""

import io

import lakefs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakefs.exceptions import BadRequestException, ConflictException, NotFoundException


def parquet(ids):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"id": ids}), buffer)
    return buffer.getvalue()


def ids_at(ref):
    with ref.object("events/part-0.parquet").reader() as reader:
        return pq.read_table(reader)["id"].to_pylist()


@pytest.fixture
def repository(lake):
    name = lake.new_name()
    return lakefs.Repository(name, client=lake.lakefs).create(storage_namespace=lake.namespace_prefix + name)


def test_branch_upload_commit_merge_revert(repository):
    main = repository.branch("main")
    main.object("events/part-0.parquet").upload(parquet([1, 2]), mode="wb")
    first = main.commit("Load events").get_commit()

    feature = repository.branch("feature/new-transform").create("main")
    feature.object("events/part-0.parquet").upload(parquet([1, 2, 3]), mode="wb")
    assert [(change.type, change.path) for change in feature.uncommitted()] == [("changed", "events/part-0.parquet")]
    transformed = feature.commit("Transform", metadata={"job": "42"}).get_commit()
    assert (transformed.message, transformed.metadata, transformed.parents) == ("Transform", {"job": "42"}, [first.id])
    assert (ids_at(main), ids_at(feature)) == ([1, 2], [1, 2, 3])
    assert [change.path for change in main.diff(feature)] == ["events/part-0.parquet"]

    merge = feature.merge_into(main)
    assert main.get_commit().parents == [first.id, transformed.id]
    assert ids_at(main) == [1, 2, 3]

    main.revert(merge, parent_number=1)
    assert (ids_at(main), ids_at(repository.ref(merge))) == ([1, 2], [1, 2, 3])
    assert [commit.id for commit in main.log(first_parent=True)][1:3] == [merge, first.id]


def test_objects_keep_their_content_type_and_metadata(repository):
    main = repository.branch("main")
    stored = main.object("a b/c+d.csv").upload("x,y\n", content_type="text/csv", metadata={"owner": "etl"})
    stats = stored.copy("main", "copy.csv").stat()
    assert (stats.size_bytes, stats.content_type, stats.metadata) == (4, "text/csv", {"owner": "etl"})
    assert [entry.path for entry in main.objects(delimiter="/")] == ["a b/", "copy.csv"]

    main.delete_objects(["a b/c+d.csv"])
    assert not stored.exists()
    assert main.object("copy.csv").exists()


def test_a_transaction_lands_as_one_merge(repository):
    main = repository.branch("main")
    with main.transact(commit_message="Both or neither") as transaction:
        transaction.object("a").upload("1")
        transaction.object("b").upload("2")
        assert list(main.objects()) == []
    assert [entry.path for entry in main.objects()] == ["a", "b"]
    assert [branch.id for branch in repository.branches(show_hidden=True)] == ["main"]


def test_refusals_arrive_as_the_right_exceptions(repository):
    main = repository.branch("main")
    with pytest.raises(BadRequestException, match="no changes"):
        main.commit("Nothing")
    with pytest.raises(ConflictException):
        main.create("main")
    with pytest.raises(NotFoundException):
        repository.branch("absent").get_commit()
    assert main.create("main", exist_ok=True).id == "main"


def test_the_generated_sdk_uploads_form_data(lake, repo, tmp_path):
    sdk = lake.lakefs.sdk_client
    (tmp_path / "upload").write_bytes(b"from a form")
    repo.branch("feature/x")
    stats = sdk.objects_api.upload_object(repo.name, "feature/x", "dir/a b", content=str(tmp_path / "upload"))
    assert (stats.path, stats.size_bytes) == ("dir/a b", 11)
    assert sdk.objects_api.get_object(repo.name, "feature/x", "dir/a b") == b"from a form"
    assert sdk.config_api.get_config().version_config.version == "1.84.0"
