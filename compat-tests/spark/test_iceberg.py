"""Spark SQL on the catalog's tables."""

from functools import partial

import pytest

from harness.analytics import duckdb_warehouse
from harness.catalog import FOLDER, STORE
from harness.racing import at_once
from spark.routes import Route, through

pytestmark = through(Route.S3A)


@pytest.fixture
def sql(driver):
    """The files go through S3A. The example in the docs uses Iceberg's own client."""
    driver.restart(
        {
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        }
    )
    return driver.rows


@pytest.fixture
def attach(sql, driver, lake, repo):
    """Makes a ref a catalog."""

    def attach(name, ref=None, **others):
        settings = {
            "type": "rest",
            "uri": f"{lake.url}/iceberg",
            "oauth2-server-uri": f"{lake.url}/iceberg/v1/oauth/tokens",
            "credential": f"{lake.keys.id}:{lake.keys.secret}",
            "warehouse": f"{repo.name}/{ref or name}",
            "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
            "cache-enabled": "false",
        }
        driver.spark.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for setting, value in (settings | others).items():
            driver.spark.conf.set(f"spark.sql.catalog.{name}.{setting}", value)

    attach("main")
    sql("CREATE NAMESPACE main.sales")
    return attach


def test_one_merge_publishes_two_tables_and_a_file(sql, attach, lake, repo, tmp_path):
    sql("CREATE TABLE main.sales.orders (id bigint) PARTITIONED BY (bucket(2, id))")
    sql("INSERT INTO main.sales.orders VALUES (1), (2)")
    old = repo.commit("main")
    repo.branch("etl/daily")

    attach("job", "etl/daily")
    sql("ALTER TABLE job.sales.orders ADD COLUMN note string")
    sql("INSERT INTO job.sales.orders VALUES (3, 'new')")
    sql("CREATE TABLE job.sales.refunds AS SELECT 9L AS id")
    repo.commit("etl/daily", {"done": b"yes"})
    assert (sql("SELECT * FROM main.sales.orders"), len(sql("SHOW TABLES IN main.sales"))) == ([(1,), (2,)], 1)

    repo.merge("etl/daily", "main")
    repo.call("DELETE", "/branches/etl/daily", 204)
    assert list(repo.diff(old, "main")) == [f"{FOLDER}sales/orders.table", f"{FOLDER}sales/refunds.table", "done"]
    orders = [(1, None), (2, None), (3, "new")]
    assert (sql("SELECT * FROM main.sales.orders"), sql("SELECT * FROM main.sales.refunds")) == (orders, [(9,)])
    attach("old", old)
    assert sql("SELECT * FROM old.sales.orders") == [(1,), (2,)]
    with pytest.raises(Exception, match="ForbiddenException"):
        sql("INSERT INTO old.sales.orders VALUES (4)")
    with duckdb_warehouse(lake, tmp_path, f"{repo.name}/main") as duckdb:
        assert duckdb.sql("SELECT * FROM lake.sales.orders ORDER BY id").fetchall() == orders


def test_racing_appends_lose_nothing(sql, attach, lake):
    sql("CREATE TABLE main.sales.orders (id int) TBLPROPERTIES ('commit.retry.num-retries' = 20)")
    for writer in range(4):
        attach(f"writer{writer}", "main", uri=f"http://{lake.gateways[writer % len(lake.gateways)]}/iceberg")
    for first in [0, 4]:
        at_once(
            partial(sql, f"INSERT INTO writer{number}.sales.orders VALUES ({first + number})") for number in range(4)
        )
    assert sql("SELECT * FROM main.sales.orders") == [(id,) for id in range(8)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_rows_and_layout_change_in_each_format_version(sql, attach, repo, version):
    mode = "copy-on-write" if version == 1 else "merge-on-read"
    properties = f"'format-version' = {version}, 'write.delete.mode' = '{mode}', 'write.merge.mode' = '{mode}'"
    sql(f"CREATE TABLE main.sales.fares TBLPROPERTIES ({properties}) AS SELECT id, 0 AS fare FROM range(0, 4, 1, 1)")
    loaded = repo.commit("main")
    for statement in [
        "DELETE FROM {} WHERE id = 0",
        "ALTER TABLE {} ADD PARTITION FIELD truncate(2, id) AS pair",
        "ALTER TABLE {} WRITE ORDERED BY fare",
        "ALTER TABLE {} ALTER COLUMN fare TYPE bigint",
        "ALTER TABLE {} CREATE TAG before",
        """MERGE INTO {} old USING (SELECT id, 1 AS fare FROM range(3, 7)) new ON old.id = new.id
           WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
    ]:
        sql(statement.format("main.sales.fares"))
    assert sql("SELECT count(*), sum(fare) FROM main.sales.fares") == [(6, 4)]
    assert sql("SELECT count(*) FROM main.sales.fares VERSION AS OF 'before'") == [(3,)]
    diff = repo.table_diff(loaded, "main", "sales.fares", type="iceberg")
    assert (diff["row_count_change"], diff["partition_change"]["after"]) == (2, ["truncate[2](id)"])
    assert diff["schema_changes"] == [{"change": "retyped", "column": "fare", "before": "int", "after": "long"}]

    sql("ALTER TABLE main.sales.fares DROP PARTITION FIELD pair")
    sql("ALTER TABLE main.sales.fares RENAME TO sales.prices")
    sql("REPLACE TABLE main.sales.prices AS SELECT 'x' AS name")
    assert sql("SELECT * FROM main.sales.prices") == [("x",)]


def test_maintenance_on_a_branch_breaks_no_other(sql, attach, repo):
    sql("CREATE TABLE main.sales.orders (id int) TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = true)")
    for id in range(2):
        sql(f"INSERT INTO main.sales.orders VALUES ({id})")
    repo.branch("job", repo.commit("main"))
    attach("job")
    sql("INSERT INTO main.sales.orders VALUES (2)")
    files, procedure = set(repo.paths(STORE)), "CALL job.system.{}(table => 'sales.orders', {})".format

    sql(procedure("rewrite_data_files", "options => map('rewrite-all', 'true')"))
    ((expired_files, *_),) = sql(procedure("expire_snapshots", "older_than => TIMESTAMP '2999-01-01 00:00:00'"))
    assert (expired_files, sql("SELECT * FROM job.sales.orders")) == (2, [(0,), (1,)])
    sql("DROP TABLE job.sales.orders PURGE")

    assert files < set(repo.paths(STORE))
    assert sql("SELECT * FROM main.sales.orders") == [(0,), (1,), (2,)]
