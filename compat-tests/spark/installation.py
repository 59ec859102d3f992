"""The jars that scripts/with-spark installed, and the settings that every Spark in this suite starts from."""

import os
import sys
from pathlib import Path

_DEFAULTS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # No job here runs for long enough to repay the optimizing compiler, or a parallel collector.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    "spark.databricks.delta.snapshotPartitions": "2",
    # Without keys, S3A fails instead of asking for an instance's role.
    "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    # A retry would hide a fault.
    "spark.hadoop.fs.s3a.attempts.maximum": "0",
    "spark.hadoop.fs.s3a.retry.limit": "0",
    "spark.hadoop.fs.lakefs.api.retry.max-retries": "0",
}


def jars(profile: str) -> list[str]:
    """Those of one profile of pom.xml."""
    directory = os.environ.get("SPARK_TEST_JARS")
    found = sorted(Path(directory, profile).glob("*.jar")) if directory else []
    if not found:
        raise RuntimeError(f"SPARK_TEST_JARS must hold the {profile} jars; `make test-spark` installs them and sets it")
    return [str(jar) for jar in found]


def _every_client() -> list[str]:
    """Without Iceberg's AWS SDK, since S3A brings another."""
    return jars("spark") + [jar for jar in jars("iceberg") if "aws-bundle" not in jar] + hadoop_lakefs_jars()


def spark_environment(directory: Path, class_path: list[str] | None = None) -> dict[str, str]:
    """The variables that give a Spark its defaults, and keep its files in `directory`."""
    settings = _DEFAULTS | {
        "spark.driver.extraClassPath": os.pathsep.join(class_path or _every_client()),
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.hadoop.hadoop.tmp.dir": str(directory / "hadoop"),
    }
    (directory / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    return {
        "SPARK_CONF_DIR": str(directory),
        "SPARK_LOCAL_DIRS": str(directory),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
    }


def hadoop_lakefs_jars() -> list[str]:
    """One, or none if it could not be installed."""
    jar = Path(os.environ.get("HADOOP_LAKEFS_JAR", ""))
    return [str(jar.resolve())] if jar.is_file() else []
