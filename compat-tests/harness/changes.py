"""Every request that changes a repository's branch `main` or its refs, for the tests of what forbids them."""

from dataclasses import dataclass, field
from typing import Any

from harness.imports import import_request, single
from harness.lake import Lake
from harness.repository import BINARY, Repository, description
from harness.s3 import s3_error

OBJECTS = "/branches/main/objects"


@dataclass(frozen=True)
class Change:
    """`force` goes in the JSON if `force_in_json`, and otherwise in the query."""

    method: str
    route: str
    success: int
    request: dict[str, Any] = field(default_factory=dict)
    force_in_json: bool = True

    def send(self, repo: Repository, status: int | None = None, force: bool | None = None) -> Any:
        request = dict(self.request)
        if force is not None:
            request |= {"json": request["json"] | {"force": force}} if self.force_in_json else {"force": force}
        return repo.call(self.method, self.route, status or self.success, **request)


def writes(repo: Repository) -> list[Change]:
    """Changes to what is uncommitted, which succeed in this order on a branch that holds `file`."""
    addresses = [repo.backing("main", path)["physical_address"] for path in ["linked", "staged"]]
    link = {"staging": {"physical_address": addresses[0]}} | description(b"")
    stage = {"physical_address": addresses[1]} | description(b"")
    rename = {"type": "object", "source": "file", "destination": "renamed"}
    return [
        Change("POST", OBJECTS, 201, {"path": "uploaded", "body": b"new", "headers": BINARY}, force_in_json=False),
        Change("POST", f"{OBJECTS}/copy", 201, {"dest_path": "copied", "json": {"src_path": "file"}}),
        Change("PUT", "/branches/main/staging/backing", 200, {"path": "linked", "json": link}),
        Change("PUT", OBJECTS, 201, {"path": "staged", "json": stage}),
        Change("POST", f"{OBJECTS}/rename", 204, {"json": rename}),
        Change("PUT", "/branches/main", 204, {"json": {"type": "object", "path": "file"}}),
        Change("DELETE", OBJECTS, 204, {"path": "file"}, force_in_json=False),
        Change("POST", f"{OBJECTS}/delete", 200, {"json": {"paths": ["file", "copied"]}}, force_in_json=False),
    ]


# Writes that have no `force`, and the question whether one would be allowed.
UNFORCEABLE_WRITES = [
    Change("PUT", f"{OBJECTS}/stat/user_metadata", 201, {"path": "file", "json": {"set": {"k": "v"}}}),
    Change("POST", "/branches/main/staging/pmpu", 201, {"path": "file"}),
    Change("GET", f"{OBJECTS}/stage_allowed", 204, {"path": "file"}),
]
COMMIT = Change("POST", "/branches/main/commits", 201, {"json": {"message": "m", "allow_empty": True}})
HARD_RESET = Change("PUT", "/branches/main/hard_reset", 204, {"ref": "main~1"}, force_in_json=False)


def whole_commits(url: str) -> list[Change]:
    """Each adds one commit. They need a branch `dev` that is one commit ahead, and a file at `url`."""
    return [
        Change("POST", "/refs/dev/merge/main", 200, {"json": {}}),
        Change("POST", "/branches/main/revert", 204, {"json": {"ref": "dev", "parent_number": 0}}),
        Change("POST", "/branches/main/cherry-pick", 201, {"json": {"ref": "dev"}}),
        Change("POST", "/branches/main/rollback", 201, {"json": {"ref": "dev~1"}}),
        Change("POST", "/branches/main/import", 202, {"json": import_request(single(url, "imported"))}),
    ]


def assert_s3_cannot_write(lake: Lake, repo: Repository) -> None:
    """The branch must hold `file`."""
    at: dict[str, Any] = repo.at("main/file")
    for s3 in lake.s3_clients:
        for operation, arguments in [
            (s3.put_object, at | {"Body": b"new"}),
            (s3.copy_object, at | {"Key": "main/copy", "CopySource": at}),
            (s3.copy_object, at | {"CopySource": at, "MetadataDirective": "REPLACE"}),
            (s3.create_multipart_upload, at),
            (s3.delete_object, at),
        ]:
            with s3_error(403, "AccessDenied"):
                operation(**arguments)
        (error,) = s3.delete_objects(Bucket=repo.name, Delete={"Objects": [{"Key": "main/file"}]})["Errors"]
        assert (error["Key"], error["Code"]) == ("main/file", "AccessDenied")
