"""The Iceberg catalog's routes, for tests of exact statuses and bodies."""

from typing import Any
from urllib.parse import quote

from harness.repository import Repository
from harness.rest import Rest

ROOT = "/iceberg/v1"
STORE = "_varve"
FOLDER = "_varve_tables/"
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


def route(namespace: str, table: str | None = None) -> str:
    """The namespace's levels are separated by dots."""
    levels = quote(namespace.replace(".", "\x1f"), safe="")
    return f"/namespaces/{levels}" + ("" if table is None else f"/tables/{quote(table, safe='')}")


def identifier(name: str) -> dict[str, object]:
    *namespace, table = name.split(".")
    return {"namespace": namespace, "name": table}


def table_route(name: str) -> str:
    namespace, _, table = name.rpartition(".")
    return route(namespace, table)


def setting(**properties: str) -> dict[str, object]:
    return {"action": "set-properties", "updates": properties}


def key_of(url: str) -> str:
    """`<ref>/<path>`"""
    return url.split("/", 3)[3]


class Warehouse(Rest):
    """Paths given to `call` and `send` follow the prefix."""

    def __init__(self, repo: Repository, ref: str = "main") -> None:
        config = Rest(repo.address, repo.keys, ROOT).call("GET", "/config", warehouse=f"{repo.name}/{ref}")
        super().__init__(repo.address, repo.keys, f"{ROOT}/{config['overrides']['prefix']}")

    def refused(self, method: str, path: str, status: int, /, **request: Any) -> str:
        """Requires `status`, and returns the error's type and message."""
        response = self.send(method, path, **request)
        assert response.status == status, f"{method} {path} gave {response.status}: {response.data[:500]!r}"
        error = response.json()["error"]
        assert error["code"] == status
        return f"{error['type']}: {error['message']}"

    def namespace(self, name: str, **properties: str) -> "Warehouse":
        self.call("POST", "/namespaces", json={"namespace": name.split("."), "properties": properties})
        return self

    def create(self, name: str, **fields: object) -> Any:
        namespace, _, table = name.rpartition(".")
        return self.call("POST", f"{route(namespace)}/tables", json={"name": table, "schema": SCHEMA} | fields)

    def load(self, name: str) -> Any:
        return self.call("GET", table_route(name))

    def update(self, name: str, *updates: object) -> Any:
        return self.call("POST", table_route(name), json={"requirements": [], "updates": updates})

    def properties(self, name: str) -> Any:
        return self.load(name)["metadata"]["properties"]

    def tables(self, namespace: str) -> list[str]:
        return [found["name"] for found in self.call("GET", f"{route(namespace)}/tables")["identifiers"]]
