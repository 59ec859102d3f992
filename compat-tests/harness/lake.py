"""A running deployment, as its clients see it."""

import secrets
from functools import cached_property
from typing import Any

import lakefs.client

from harness.repository import Repository
from harness.rest import Rest
from harness.s3 import Keys, s3_client


class Lake:
    def __init__(self, gateways: list[str], keys: Keys, namespace_prefix: str) -> None:
        self.gateways = gateways
        self.address = gateways[0]
        self.url = f"http://{self.address}"
        self.keys = keys
        # Followed by a name, a storage namespace inside the blockstore.
        self.namespace_prefix = namespace_prefix
        self.rest = Rest(self.address, keys)

    @cached_property
    def s3_clients(self) -> list[Any]:
        """One for each gateway."""
        return [s3_client(address, self.keys) for address in self.gateways]

    @property
    def s3(self) -> Any:
        return self.s3_clients[0]

    @cached_property
    def lakefs(self) -> Any:
        return lakefs.client.Client(host=self.url, username=self.keys.id, password=self.keys.secret)

    @property
    def env(self) -> dict[str, str]:
        """What points a `varve` command here."""
        keys = {"VARVE_ACCESS_KEY_ID": self.keys.id, "VARVE_SECRET_ACCESS_KEY": self.keys.secret}
        return {"VARVE_ENDPOINT": self.url} | keys

    def new_name(self) -> str:
        return f"repo-{secrets.token_hex(5)}"

    def new_repository(self, name: str | None = None, **fields: object) -> Repository:
        name = name or self.new_name()
        self.rest.call("POST", "/repositories", 201, json={"name": name, "storage_namespace": ""} | fields)
        return Repository(self.address, self.keys, name)
