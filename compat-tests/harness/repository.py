"""Shorthand for the REST calls that tests use to arrange one repository and to look at it."""

import hashlib
from typing import Any
from urllib.parse import quote

from harness.rest import Rest
from harness.s3 import Keys

BINARY = {"Content-Type": "application/octet-stream"}


def _escape(ref: str) -> str:
    return quote(ref, safe="")


def description(data: bytes) -> dict[str, object]:
    """What a client says about a file that it links."""
    return {"checksum": hashlib.md5(data).hexdigest(), "size_bytes": len(data)}


class Repository(Rest):
    """Paths given to `call` and `send` are relative to the repository's URL."""

    def __init__(self, address: str, keys: Keys, name: str) -> None:
        super().__init__(address, keys, f"/api/v1/repositories/{name}")
        self.name = name

    def through(self, address: str) -> "Repository":
        return Repository(address, self.keys, self.name)

    def at(self, key: str) -> dict[str, str]:
        """boto3's arguments for an object."""
        return {"Bucket": self.name, "Key": key}

    def uri(self, rest: str = "main/") -> str:
        """The command line's address for a ref and a path."""
        return f"varve://{self.name}/{rest}"

    def branch(self, name: str, source: str = "main") -> None:
        self.call("POST", "/branches", 201, json={"name": name, "source": source})

    def tag(self, name: str, ref: str = "main") -> None:
        self.call("POST", "/tags", 201, json={"id": name, "ref": ref})

    def upload(self, branch: str, path: str, data: bytes) -> Any:
        return self.call("POST", f"/branches/{_escape(branch)}/objects", 201, path=path, body=data, headers=BINARY)

    def delete(self, branch: str, path: str) -> None:
        self.call("DELETE", f"/branches/{_escape(branch)}/objects", 204, path=path)

    def backing(self, branch: str, path: str, **query: object) -> Any:
        """Where to store a file that is to be linked to the path."""
        return self.call("GET", f"/branches/{_escape(branch)}/staging/backing", path=path, **query)

    def link(
        self,
        branch: str,
        path: str,
        address: str,
        data: bytes,
        status: int = 200,
        headers: dict[str, str] | None = None,
        **fields: object,
    ) -> Any:
        """Says that the file at `address` holds `data`."""
        body = {"staging": {"physical_address": address}} | description(data) | fields
        route = f"/branches/{_escape(branch)}/staging/backing"
        return self.call("PUT", route, status, path=path, json=body, headers=headers)

    def protect(self, *patterns: str, status: int = 204, headers: dict[str, str] | None = None) -> None:
        rules = [{"pattern": pattern} for pattern in patterns]
        self.call("PUT", "/settings/branch_protection", status, json=rules, headers=headers)

    def commit(self, branch: str, changes: dict[str, bytes | None] | None = None, **fields: object) -> str:
        """Stages `changes`, in which None deletes, commits, and returns the commit's id."""
        for path, data in (changes or {}).items():
            if data is None:
                self.delete(branch, path)
            else:
                self.upload(branch, path, data)
        commit = self.call("POST", f"/branches/{_escape(branch)}/commits", 201, json={"message": "change"} | fields)
        return str(commit["id"])

    def merge(self, source: str, destination: str, status: int = 200, **fields: object) -> Any:
        return self.call("POST", f"/refs/{_escape(source)}/merge/{_escape(destination)}", status, json=fields)

    def get_commit(self, ref: str) -> Any:
        return self.call("GET", f"/commits/{_escape(ref)}")

    def head(self, ref: str = "main") -> str:
        return str(self.get_commit(ref)["id"])

    def log(self, ref: str = "main", **query: object) -> list[str]:
        return [commit["id"] for commit in self.results(f"/refs/{_escape(ref)}/commits", **query)]

    def reflog(self, branch: str = "main", **query: object) -> list[Any]:
        return self.results(f"/branches/{_escape(branch)}/reflog", **query)

    def read(self, ref: str, path: str) -> bytes:
        response = self.send("GET", f"/refs/{_escape(ref)}/objects", path=path)
        assert response.status == 200, f"{ref}/{path} gave {response.status}: {response.data!r}"
        return response.data

    def stat(self, ref: str, path: str) -> Any:
        return self.call("GET", f"/refs/{_escape(ref)}/objects/stat", path=path)

    def read_url(self, ref: str, path: str) -> str:
        """A presigned one."""
        stats = self.call("GET", f"/refs/{_escape(ref)}/objects/stat", path=path, presign=True)
        return str(stats["physical_address"])

    def objects(self, ref: str = "main", **query: object) -> list[Any]:
        return self.results(f"/refs/{_escape(ref)}/objects/ls", **({"amount": 1000} | query))

    def paths(self, ref: str = "main", **query: object) -> list[str]:
        return [entry["path"] for entry in self.objects(ref, **query)]

    def contents(self, ref: str = "main") -> dict[str, bytes]:
        return {path: self.read(ref, path) for path in self.paths(ref)}

    def uncommitted(self, branch: str = "main", **query: object) -> dict[str, str]:
        return {diff["path"]: diff["type"] for diff in self.results(f"/branches/{_escape(branch)}/diff", **query)}

    def diff(self, left: str, right: str, **query: object) -> dict[str, str]:
        diffs = self.results(f"/refs/{_escape(left)}/diff/{_escape(right)}", **query)
        return {diff["path"]: diff["type"] for diff in diffs}

    def table_diff(self, left: str, right: str, table: str, status: int = 200, **query: object) -> Any:
        return self.call("GET", f"/otf/refs/{_escape(left)}/diff/{_escape(right)}", status, table_path=table, **query)

    def state(self) -> object:
        """Every ref and everything on every branch: equal before and after a request that changed nothing."""
        branches = self.results("/branches", show_hidden=True)
        objects = {branch["id"]: self.objects(branch["id"], user_metadata=True) for branch in branches}
        return branches, self.results("/tags"), objects
