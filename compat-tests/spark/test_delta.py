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

    assert f"fares/_delta_log/{1:020}.json" in repo.merge("other", "main", 409)["conflicts"]
    assert driver.rows(f"SELECT * FROM {table(driver, 'main')}") == [*LOADED, (6, 1)]
