"""The `lakefs` package, as its users call it."""

import hashlib
import io
from datetime import timedelta

import lakefs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakefs.exceptions import BadRequestException, ConflictException, NotFoundException, ObjectExistsException

from harness.minio import BUCKET
from harness.s3 import s3_client
from harness.serve import ADMIN_ENV, Serve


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


@pytest.mark.parametrize("pre_sign", [False, True], ids=["direct", "presigned"])
def test_a_file_is_created_once_and_read_at_any_offset(repository, pre_sign):
    file = repository.branch("main").object("a b/한글+1.txt")
    with file.writer("xb", pre_sign=pre_sign, content_type="text/plain", metadata={"owner": "etl"}) as writer:
        writer.write(b"0123456789")
    stats = file.stat()
    assert stats.checksum == hashlib.md5(b"0123456789").hexdigest()
    assert (stats.size_bytes, stats.content_type, stats.metadata) == (10, "text/plain", {"owner": "etl"})
    with pytest.raises(ObjectExistsException):
        file.upload(b"again", mode="xb", pre_sign=pre_sign)

    with file.reader(pre_sign=pre_sign) as reader:
        reader.seek(20)
        assert reader.read() == b""
        reader.seek(-4, io.SEEK_END)
        assert (reader.read(3), reader.read(3), reader.read(3)) == (b"678", b"9", b"")
    with file.upload(b"", mode="wb", pre_sign=pre_sign).reader(pre_sign=pre_sign) as reader:
        assert reader.read(1) == b""


def test_cherry_pick_tag_and_reset(repository):
    main = repository.branch("main")
    fixes = repository.branch("fixes").create(main)
    for name in ["unwanted", "wanted"]:
        fixes.object(name).upload(name)
        fixes.commit(f"Add {name}")
    picked = main.cherry_pick(fixes.head)
    assert (picked.message, [entry.path for entry in main.objects()]) == ("Add wanted", ["wanted"])
    assert repository.tag("v1").create(main).get_commit().id == picked.id

    for path in ["scratch/a", "scratch/b", "kept"]:
        main.object(path).upload("")
    main.reset_changes("common_prefix", "scratch/")
    assert [change.path for change in main.uncommitted()] == ["kept"]


def test_an_import_reads_files_where_they_are(sandbox, minio):
    source, store = minio.new_blockstore(), s3_client(minio.address, minio.keys)
    for name, ids in [("events/part-0.parquet", [1, 2]), ("extra.parquet", [3])]:
        store.put_object(Bucket=BUCKET, Key=f"{source}/{name}".removeprefix(f"s3://{BUCKET}/"), Body=parquet(ids))
    flags = ["--blockstore", minio.new_blockstore(), "--allowed-locations", source]
    lake = Serve(sandbox, *flags, env=ADMIN_ENV | minio.env).lake
    main = lakefs.Repository(lake.new_repository().name, client=lake.lakefs).branch("main")

    job = main.import_data("Adopt events").prefix(f"{source}/events/", "events/")
    status = job.object(f"{source}/extra.parquet", "extra").run(poll_interval=timedelta(milliseconds=50))
    assert (status.ingested_objects, status.commit.id) == (2, main.get_commit().id)
    assert main.object("extra").stat(pre_sign=False).physical_address == f"{source}/extra.parquet"
    assert ids_at(main) == [1, 2]
