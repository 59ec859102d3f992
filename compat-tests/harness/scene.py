"""Something for each REST operation to work on, so that a request which is built from the OpenAPI document succeeds."""

from datetime import UTC, datetime
from typing import Any

from harness.delta_log import add, creation, log
from harness.garbage import collect, retain
from harness.hooks import action, lua, runs
from harness.imports import Import, import_request, prefix
from harness.lake import Lake
from harness.local_tree import write_tree
from harness.polling import wait_for
from harness.rest import put
from harness.sandbox import Sandbox
from harness.serve import Serve
from harness.users import Users, allow

Values = dict[str, list[Any]]


class Scene:
    # What may stand in for a parameter or a field, by its name. With the first of each, the operation succeeds.
    values: Values = {}
    # Those that the operation may work on, or create.
    repositories: list[str] = []

    def state(self) -> object:
        """Equal before and after a request that changed nothing."""
        return None


class IdentityScene(Scene):
    def __init__(self, lake: Lake, operation: str) -> None:
        self._rest, users = lake.rest, Users(lake)
        group, statement = users.group("Read"), allow("fs:ReadObject", "*")
        user, policy = users.user(group), users.policy(statement)
        owners = [f"/auth/users/{user.name}", f"/auth/groups/{group}"]
        if operation.startswith("detach"):
            for owner in owners:
                lake.rest.call("PUT", f"{owner}/policies/{policy}", 201)
        if operation == "addGroupMembership":
            lake.rest.call("DELETE", f"{owners[1]}/members/{user.name}", 204)
        new = policy if operation == "updatePolicy" else lake.new_name()
        self._routes = [f"{owners[0]}/{part}" for part in ["groups", "policies", "credentials"]]
        self._routes += [f"{owners[1]}/acl", f"{owners[1]}/policies", f"/auth/policies/{policy}"]
        self._routes += [f"/auth/{kind}/{new}" for kind in ["users", "groups", "policies"]]
        self.values = {
            "user": [user.name],
            "group": [group, "*"],
            "policy": [policy, f"ACL(_-_){group}"],
            "key": [user.keys.id],
            "access_key_id": [user.keys.id],
            "secret_access_key": [user.keys.secret],
            "id": [new, user.name],
            "permission": ["Write", "Admin"],
            "repositories": [["lake"], []],
            "statement": [[allow("fs:List*", "*")], [statement, statement]],
        }

    def state(self) -> object:
        return [self._rest.send("GET", route).data for route in self._routes]


class RepositoryScene(Scene):
    def __init__(self, lake: Lake, operation: str, importable: str) -> None:
        self.lake, self.repo, self.importable = lake, lake.new_repository(), importable
        self.commit = self.repo.commit("main", {"file": b"content", "dir/a": b""})
        self.repo.branch("dev")
        self.repo.commit("dev", {"new": b"dev"})
        self.repo.tag("v1")
        self.values = self._values(operation)
        self.repositories = [self.repo.name, self.values["name"][0]]

    def state(self) -> object:
        if self.repo.send("GET", "").status != 200:
            return None
        routes = ["/metadata", "/settings/branch_protection", "/pulls", "/deleted_branches", "/gc/runs"]
        created = self.lake.rest.send("GET", f"/repositories/{self.repositories[1]}").status
        rules = self.repo.send("GET", "/settings/gc_rules").data
        return self.repo.state(), [self.repo.call("GET", route) for route in routes], rules, created

    def _values(self, operation: str) -> Values:
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        refs = ["dev", "main", "v1", "main~1", "dev^2", "main@", "main$", f"main@{now}", self.commit, self.commit[:8]]
        paths, prefixes = ["file", "dir/a", "dir/", "absent"], ["dir/", "", "d", "file"]
        values: Values = {
            "repository": [self.repo.name],
            "branch": ["main", "dev", "v1"],
            "tag": ["v1", "main"],
            "name": [self.lake.new_name(), "main", "main/inner"],
            "id": ["v2", "v1"],
            "source_branch": ["dev", "main"],
            "destination_branch": ["main", "dev"],
            "storage_namespace": ["", f"local://{self.lake.new_name()}", self.importable],
            "default_branch": ["main", "a/b"],
            "part": [1, 10000],
            "Range": ["bytes=0-2", "bytes=-1", "bytes=99-"],
            "delimiter": ["/", "i"],
            "paths": [["file"], paths],
            "pattern": ["dev", "*"],
            "title": ["Title"],
            "strategy": ["", "source-wins", "dest-wins"],
            "storage_id": [""],
            "source_metarange": ["", self.repo.get_commit("dev")["meta_range_id"]],
        }
        values |= dict.fromkeys(["ref", "right", "source", "src_ref", "stop_at"], refs)
        values |= dict.fromkeys(["path", "src_path", "dest_path"], paths)
        values |= dict.fromkeys(["If-Match", "If-None-Match"], ["", "*", self.repo.stat("main", "file")["checksum"]])
        values |= dict.fromkeys(["prefix", "location"], prefixes)
        return values | {name: [value, *values.get(name, [])] for name, value in self._prepare(operation).items()}

    def _prepare(self, operation: str) -> Any:
        repo, source = self.repo, prefix(self.importable, "imported/")
        match operation:
            case "commit":
                repo.upload("main", "file", b"changed")
            case "deleteBranch":
                return {"branch": "dev"}
            case "restoreBranch" | "listDeletedBranches":
                repo.call("DELETE", "/branches/dev", 204)
                return {"branch": "dev"}
            case "resetBranch":
                repo.upload("main", "file", b"changed")
                return {"type": "reset"}
            case "revertBranch":
                return {"ref": "main"}
            case "renameObjects":
                return {"source": "dir/", "destination": "moved/", "type": "common_prefix"}
            case "internalDeleteBranchProtectionRule" | "internalGetBranchProtectionRules" | "getBranchProtectionRules":
                repo.protect("dev")
            case "getPullRequest" | "updatePullRequest" | "mergePullRequest" | "listPullRequests":
                pull = {"title": "Title", "source_branch": "dev", "destination_branch": "main"}
                return {"pull_request": repo.call("POST", "/pulls", 201, json=pull)["id"]}
            case "listRepositoryRuns" | "getRun" | "listRunHooks" | "getRunHookOutput":
                commit = repo.commit("main", action("pre-commit", lua("print(1)")))
                return {"commit": commit, "run_id": runs(repo)[0]["run_id"], "hook_run_id": "0000_0000"}
            case "importStart":
                return import_request(source) | {"paths": [source]}
            case "importStatus" | "importCancel":
                started = Import(repo, source)
                started.completed()
                return {"id": started.id}
            case "getGCRules" | "setGCRules" | "deleteGCRules" | "internalGetGarbageCollectionRules":
                retain(repo, 30, dev=7)
                return {"default_retention_days": 7, "branches": [{"branch_id": "main", "retention_days": 1}]}
            case "getGarbageCollectionRun" | "getGarbageCollectionReport" | "cancelGarbageCollection":
                return {"run_id": collect(repo)["id"]}
            case "otfDiff":
                repo.commit("dev", log("table/", [*creation(), add("a", 1)], [add("b", 2)]))
                return {"table_path": "table", "right": "main"}
            case "getMigratedCommit":
                return {"commit": self.commit}
            case "migrateCommit" | "migrateBranch":
                return {"commit": "c" * 64, "base": self.commit, "changes": [{"path": "file"}]}
            case "migrateTag":
                return {"tag": "v2", "commit_id": self.commit}
            case "deleteMigratedBranch":
                page = {"base": self.commit, "changes": [], "branch": {}}
                repo.call("POST", "/migration/branches/moved", 204, json=page)
                return {"branch": "moved"}
            case "deleteMigratedTag":
                repo.call("PUT", "/migration/tags/moved", 204, json={"commit_id": self.commit})
                return {"tag": "moved"}
            case "dumpStatus":
                return {"task_id": repo.call("POST", "/dump", 202)["id"]}
            case "restoreRefs" | "restoreSubmit":
                return self._dump_and_start_bare()
            case "restoreStatus":
                task = {"task_id": repo.call("POST", "/restore", 202, json=self._dump_and_start_bare())["id"]}
                wait_for("the restore to end", lambda: repo.call("GET", "/restore", **task)["done"])
                return task
            case "linkPhysicalAddress" | "stageObject":
                staging = repo.backing("main", "file", presign=True)
                return staging | {"staging": staging, "checksum": put(staging["presigned_url"], b"1"), "size_bytes": 1}
            case "uploadPartContent":
                upload = repo.call("POST", "/branches/main/staging/pmpu", 201, path="file", presign=False)
                return {"upload": upload["upload_id"]}
            case "uploadPart" | "uploadPartCopy" | "completePresignMultipartUpload" | "abortPresignMultipartUpload":
                upload = repo.call("POST", "/branches/main/staging/pmpu", 201, path="file", parts=1)
                return {
                    "upload": upload["upload_id"],
                    "physical_address": upload["physical_address"],
                    "parts": [{"part_number": 1, "etag": put(upload["presigned_urls"][0], b"1")}],
                    "copy_source": {"repository": repo.name, "ref": "main", "path": "file", "range": "bytes=1-2"},
                }
        return {}

    def _dump_and_start_bare(self) -> Any:
        creation = {"name": self.repo.name, "storage_namespace": self.repo.call("GET", "")["storage_namespace"]}
        dump = self.repo.call("PUT", "/refs/dump", 201)
        self.repo.call("DELETE", "", 204)
        rest = self.lake.rest
        wait_for(
            "a bare repository", lambda: rest.send("POST", "/repositories", json=creation, bare=True).status == 201
        )
        return dump


class Stage:
    """A server that can reach nothing but its sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        write_tree(sandbox.directory / "importable", {"a": b"1"})
        self._importable = f"file://{sandbox.directory}/importable/"
        self.lake = Serve(sandbox, "--allowed-locations", self._importable).lake

    def scene(self, operation: str, route: str) -> Scene:
        if "/repositories" in route:
            return RepositoryScene(self.lake, operation, self._importable)
        return IdentityScene(self.lake, operation) if "/auth/" in route else Scene()
