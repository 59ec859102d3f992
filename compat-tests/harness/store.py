"""A blockstore, reached behind Varve's back by the URLs that Varve shows."""

from abc import ABC, abstractmethod
from pathlib import Path

from harness.local_tree import read_tree, write_tree
from harness.minio import Minio
from harness.s3 import s3_client


class Store(ABC):
    @abstractmethod
    def write(self, url: str, data: bytes) -> None: ...

    @abstractmethod
    def read(self, url: str) -> bytes: ...

    @abstractmethod
    def delete(self, url: str) -> None: ...

    @abstractmethod
    def read_all(self, folder: str) -> dict[str, bytes]:
        """The files under a URL that does not end with a slash, by their names below it."""

    def write_all(self, folder: str, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            self.write(f"{folder}/{name}", data)


class DirectoryStore(Store):
    def __init__(self, root: Path) -> None:
        self._root = root

    def write(self, url: str, data: bytes) -> None:
        write_tree(self.path(url).parent, {self.path(url).name: data})

    def read(self, url: str) -> bytes:
        return self.path(url).read_bytes()

    def delete(self, url: str) -> None:
        self.path(url).unlink()

    def read_all(self, folder: str) -> dict[str, bytes]:
        return read_tree(self.path(folder))

    def path(self, url: str) -> Path:
        path = self._root / url.partition("://")[2]
        assert path.is_relative_to(self._root), url
        return path


class MinioStore(Store):
    def __init__(self, minio: Minio) -> None:
        self.s3 = s3_client(minio.address, minio.keys)

    def write(self, url: str, data: bytes) -> None:
        self.s3.put_object(**self.at(url), Body=data)

    def read(self, url: str) -> bytes:
        return bytes(self.s3.get_object(**self.at(url))["Body"].read())

    def delete(self, url: str) -> None:
        self.s3.delete_object(**self.at(url))

    def read_all(self, folder: str) -> dict[str, bytes]:
        bucket, prefix = self.at(f"{folder}/").values()
        listed = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix).search("Contents")
        names = [found["Key"].removeprefix(prefix) for found in listed if found]
        return {name: self.read(f"{folder}/{name}") for name in names}

    def at(self, url: str) -> dict[str, str]:
        bucket, _, key = url.removeprefix("s3://").partition("/")
        return {"Bucket": bucket, "Key": key}
