"""Hadoop's FileSystem calls, which jobs and committers are built from."""

from spark.routes import Route, through

pytestmark = through(*Route)


def write(driver, ref, path, data):
    stream = driver.file_system().create(driver.hadoop_path(ref, path))
    stream.write(data)
    stream.close()


def read(driver, ref, path, offset=0):
    stream = driver.file_system().open(driver.hadoop_path(ref, path))
    try:
        stream.seek(offset)
        return bytes(iter(stream.read, -1))
    finally:
        stream.close()


def names(driver, ref, path):
    statuses = driver.file_system().listStatus(driver.hadoop_path(ref, path))
    return sorted(status.getPath().getName() + "/" * status.isDirectory() for status in statuses)


def test_hadoop_and_rest_read_what_the_other_wrote(driver, repo):
    files = {"empty": b"", "one": b"1", "ten": b"0123456789"}
    for name, data in files.items():
        write(driver, "main", f"hadoop/{name}", data)
        repo.upload("main", f"rest/{name}", data)
    commit = repo.commit("main")

    for name, data in files.items():
        assert repo.read(commit, f"hadoop/{name}") == data
        assert repo.stat(commit, f"hadoop/{name}")["size_bytes"] == len(data)
        assert read(driver, commit, f"rest/{name}") == data
    assert read(driver, "main", "hadoop/ten", offset=7) == b"789"


def test_directories_are_made_renamed_and_deleted_on_one_branch_only(driver, repo):
    files = {f"in/{number:02}": b"%d" % number for number in range(12)} | {"in/deep/er": b"deeper"}
    repo.commit("main", files | {"old/a": b"a", "old/b/c": b"c"})
    repo.branch("tidy")
    file_system = driver.file_system()

    assert file_system.mkdirs(driver.hadoop_path("tidy", "empty"))
    assert file_system.rename(driver.hadoop_path("tidy", "in"), driver.hadoop_path("tidy", "out"))
    assert file_system.delete(driver.hadoop_path("tidy", "old"), True)

    assert names(driver, "tidy", "") == ["empty/", "out/"]
    assert names(driver, "tidy", "empty") == []
    assert names(driver, "tidy", "out") == [*(f"{number:02}" for number in range(12)), "deep/"]
    assert names(driver, "main", "") == ["in/", "old/"]
    renamed = {path.replace("in/", "out/"): data for path, data in files.items()}
    assert repo.contents("tidy") == renamed | {"empty/": b""}
