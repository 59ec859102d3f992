"""Users, groups and policies, made by the admin."""

import secrets
from typing import Any

from harness.lake import Lake
from harness.repository import Repository
from harness.s3 import Keys

Statement = dict[str, object]


def arn(repo: Repository, inside: str = "") -> str:
    return f"arn:lakefs:fs:::repository/{repo.name}" + (f"/{inside}" if inside else "")


def allow(actions: str, resource: str) -> Statement:
    """`actions` are separated by spaces."""
    return {"effect": "allow", "action": actions.split(), "resource": resource}


def deny(actions: str, resource: str, unless_in: str | None = None) -> Statement:
    condition = {"condition": {"StringNotLike": {"Groups": [unless_in]}}} if unless_in else {}
    return allow(actions, resource) | {"effect": "deny"} | condition


class User(Lake):
    """The lake, as one user reaches it."""

    def __init__(self, lake: Lake, name: str, keys: Keys) -> None:
        super().__init__(lake.gateways, keys, lake.namespace_prefix)
        self.name = name

    def view(self, repo: Repository) -> Repository:
        return Repository(repo.address, self.keys, repo.name)


class Users:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._rest = lake.rest

    def group(self, permission: str | None = None, *repositories: str) -> str:
        name = self._create("groups")
        if permission:
            self.set_acl(name, permission, *repositories)
        return name

    def set_acl(self, group: str, permission: str, *repositories: str) -> None:
        scope = {"repositories": repositories} if repositories else {}
        self._rest.call("POST", f"/auth/groups/{group}/acl", 201, json={"permission": permission} | scope)

    def policy(self, *statements: Statement) -> str:
        return self._create("policies", statement=statements)

    def user(self, *rights: str | Statement) -> User:
        """With a key. Each right is a group to join, or a statement of a policy of its own."""
        name, statements = self._create("users"), [right for right in rights if isinstance(right, dict)]
        for group in (right for right in rights if isinstance(right, str)):
            self._rest.call("PUT", f"/auth/groups/{group}/members/{name}", 201)
        if statements:
            self._rest.call("PUT", f"/auth/users/{name}/policies/{self.policy(*statements)}", 201)
        return User(self._lake, name, self.key(name))

    def key(self, user: str) -> Keys:
        key = self._rest.call("POST", f"/auth/users/{user}/credentials", 201)
        return Keys(key["access_key_id"], key["secret_access_key"])

    def bind_everyone(self, *statements: Statement) -> None:
        self._rest.call("PUT", f"/auth/groups/*/policies/{self.policy(*statements)}", 201)

    def _create(self, kind: str, **fields: Any) -> str:
        name = f"{kind[0]}-{secrets.token_hex(5)}"
        self._rest.call("POST", f"/auth/{kind}", 201, json={"id": name} | fields)
        return name


def assert_denied(answer: Any, action: str) -> None:
    """For the body of a 401, which must not be about the caller's key."""
    assert answer["message"].startswith("insufficient permissions: "), answer
    assert f" {action} on " in answer["message"], answer
