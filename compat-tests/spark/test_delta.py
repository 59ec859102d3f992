"""Spark's batch jobs on Delta Lake tables."""

from spark.routes import Route, through

pytestmark = through(*Route)

LOADED = [(number, 10 * number) for number in range(6)]


def table(driver, ref):
    return f"delta.`{driver.uri(ref, 'fares')}`"


def load(driver, repo):
    """Commits a table of two files, whose log gets a checkpoint at every third version."""
    driver.spark.sql(
        f"""CREATE TABLE {table(driver, "main")} USING delta TBLPROPERTIES (delta.checkpointInterval = 3)
            AS SELECT id, 10 * id AS fare FROM range(0, 6, 1, 2)"""
    )
    return repo.commit("main")


def data_files(repo, ref):
    return repo.paths(ref, prefix="fares/part-")


def test_a_table_is_changed_compacted_and_vacuumed_on_a_branch_and_merged(driver, repo):
    loaded = load(driver, repo)
    repo.branch("fix")
    fares = table(driver, "fix")

    driver.spark.sql(f"DELETE FROM {fares} WHERE id = 0")
    driver.spark.sql(
        f"""MERGE INTO {fares} AS old USING (SELECT id, -id AS fare FROM range(5, 7)) AS new ON old.id = new.id
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    )
    driver.spark.sql(f"OPTIMIZE {fares}")
    assert driver.rows(f"SELECT * FROM {fares} VERSION AS OF 1") == LOADED[1:]
    driver.spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    driver.spark.sql(f"VACUUM {fares} RETAIN 0 HOURS")

    assert len(data_files(repo, "fix")) == 1
    assert f"fares/_delta_log/{3:020}.checkpoint.parquet" in repo.paths("fix")
    assert repo.uncommitted("main") == {}
    assert driver.rows(f"SELECT * FROM {table(driver, 'main')}") == LOADED

    repo.commit("fix")
    repo.merge("fix", "main")
    assert driver.rows(f"SELECT * FROM {table(driver, 'main')}") == [*LOADED[1:5], (5, -5), (6, -6)]
    # The vacuum took these files from the branch, and not from the history.
    assert not set(data_files(repo, loaded)) & set(data_files(repo, "main"))
    assert driver.rows(f"SELECT * FROM {table(driver, loaded)}") == LOADED


def test_two_branches_that_wrote_the_same_version_conflict(driver, repo):
    load(driver, repo)
    repo.branch("other")
    for branch, fare in [("main", 1), ("other", 2)]:
        driver.spark.sql(f"INSERT INTO {table(driver, branch)} VALUES (6, {fare})")
        repo.commit(branch)

    assert repo.merge("other", "main", 409)["tables"] == ["fares"]
    assert driver.rows(f"SELECT * FROM {table(driver, 'main')}") == [*LOADED, (6, 1)]


def test_the_diff_counts_deletion_vectors_and_reads_sparks_checkpoints(driver, repo):
    load(driver, repo)
    repo.branch("fix")
    fares = table(driver, "fix")
    features = "delta.enableDeletionVectors = true, delta.columnMapping.mode = 'name'"
    statements = [
        f"ALTER TABLE {fares} SET TBLPROPERTIES ({features})",
        f"DELETE FROM {fares} WHERE id = 0",
        f"DELETE FROM {fares} WHERE id = 1",
        f"ALTER TABLE {fares} RENAME COLUMN fare TO price",
        f"ALTER TABLE {fares} SET TBLPROPERTIES (delta.checkpointPolicy = 'v2')",
        f"DELETE FROM {fares} WHERE id = 4",
    ]
    changes = []
    for statement in statements:
        driver.spark.sql(statement)
        diff = repo.table_diff("main", "fix", "fares")
        changes.append(diff["row_count_change"])
    assert changes == [0, -1, -2, -2, -2, -3]
    assert all(repo.paths("fix", prefix=f"fares/{kind}") for kind in ["deletion_vector", "_delta_log/_sidecars/"])
    history = sorted((row.version, row.operation) for row in driver.spark.sql(f"DESCRIBE HISTORY {fares}").collect())
    assert [(entry["version"], entry["operation"]) for entry in diff["results"]] == history[1:]
    assert diff["schema_changes"] == [{"change": "renamed", "column": "price", "before": "fare", "after": "price"}]
