"""A Spark application that works on one repository. Applications share a JVM, and run one at a time."""

from typing import Any

from pyspark.sql import SparkSession

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def start_jvm() -> None:
    """The first application's settings become the JVM's properties, which all later ones inherit. So it has none."""
    SparkSession.builder.getOrCreate().stop()


class Driver:
    def __init__(self, root: str, settings: dict[str, str]) -> None:
        self._root = root
        self._settings = _DELTA | settings
        self.spark = self._start({})

    def uri(self, ref: str, path: str) -> str:
        return f"{self._root}/{ref}/{path}"

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return sorted(tuple(row) for row in self.spark.sql(query).collect())

    def hadoop_path(self, ref: str, path: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self.uri(ref, path))

    def file_system(self) -> Any:
        return self.hadoop_path("main", "").getFileSystem(self.spark.sparkContext._jsc.hadoopConfiguration())

    def restart(self, settings: dict[str, str] | None = None) -> None:
        """Starts a new application, which knows only what is in the repository."""
        self.stop()
        self.spark = self._start(settings or {})

    def stop(self) -> None:
        jvm = self._jvm
        self.spark.stop()
        # These caches belong to the JVM, and would outlive the application.
        jvm.org.apache.spark.sql.execution.streaming.state.StateStore.stop()
        jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        jvm.org.apache.hadoop.fs.FileSystem.closeAll()

    @property
    def _jvm(self) -> Any:
        return self.spark._jvm

    def _start(self, settings: dict[str, str]) -> SparkSession:
        return SparkSession.builder.config(map=dict(self._settings | settings)).getOrCreate()
