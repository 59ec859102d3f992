"""Schemathesis on the served OpenAPI document: no request gets a 5xx, or an answer that the document does not allow.

Generated names alone would only ever get a 404, so each operation has a repository of its own, whose real names and
ids replace most of the generated ones. The server can reach nothing but its sandbox, and no redirect is followed.

VARVE_TEST_FUZZ_CASES makes the run longer, and VARVE_TEST_FUZZ_SEED makes it another.
"""

import os
import random
from collections import Counter
from datetime import UTC, datetime
from urllib.parse import quote

import hypothesis
import pytest
import requests
import schemathesis
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from harness.imports import Import, import_request, prefix
from harness.local_tree import write_tree
from harness.polling import wait_for
from harness.rest import basic_auth, put
from harness.serve import Serve

# For each operation: this many that fit the document, and half as many that do not.
CASES = int(os.environ.get("VARVE_TEST_FUZZ_CASES", "10"))
SEED = int(os.environ.get("VARVE_TEST_FUZZ_SEED", "1"))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
# The server has its admin already, and so small an import has usually ended before it can be cancelled.
MAY_ALWAYS_REFUSE = {"setup", "importCancel"}
EXTREME_NUMBERS = [0, -1, 2**31, 2**32, 2**53, 2**63 - 1, -(2**63), 2**64 - 1]


class Scene:
    """A repository with something for one operation to work on."""

    def __init__(self, lake, importable):
        self.lake, self.repo, self.importable = lake, lake.new_repository(), importable
        self.commit = self.repo.commit("main", {"file": b"content", "dir/a": b""})
        self.repo.branch("dev")
        self.repo.commit("dev", {"new": b"dev"})
        self.repo.tag("v1")

    def values(self, operation):
        """What may stand in for a parameter or a field, by its name. With the first of each, the operation succeeds."""
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        refs = ["dev", "main", "v1", "main~1", "dev^2", "main@", "main$", f"main@{now}", self.commit, self.commit[:8]]
        paths, prefixes = ["file", "dir/a", "dir/", "absent"], ["dir/", "", "d", "file"]
        values = {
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

    def _prepare(self, operation):
        repo, source = self.repo, prefix(self.importable, "imported/")
        match operation:
            case "commit":
                repo.upload("main", "file", b"changed")
            case "deleteBranch":
                return {"branch": "dev"}
            case "restoreBranch" | "listDeletedBranches":
                repo.call("DELETE", "/branches/dev", 204)
                return {"branch": "dev"}
            case "revertBranch":
                return {"ref": "main"}
            case "renameObjects":
                return {"source": "dir/", "destination": "moved/", "type": "common_prefix"}
            case "internalDeleteBranchProtectionRule" | "internalGetBranchProtectionRules" | "getBranchProtectionRules":
                repo.protect("dev")
            case "getPullRequest" | "updatePullRequest" | "mergePullRequest" | "listPullRequests":
                pull = {"title": "Title", "source_branch": "dev", "destination_branch": "main"}
                return {"pull_request": repo.call("POST", "/pulls", 201, json=pull)["id"]}
            case "importStart":
                return import_request(source) | {"paths": [source]}
            case "importStatus" | "importCancel":
                return {"id": Import(repo, source).id}
            case "dumpStatus":
                return {"task_id": repo.call("POST", "/dump", 202)["id"]}
            case "restoreRefs" | "restoreSubmit":
                return self._dump_and_start_bare()
            case "restoreStatus":
                return {"task_id": repo.call("POST", "/restore", 202, json=self._dump_and_start_bare())["id"]}
            case "linkPhysicalAddress" | "stageObject":
                staging = repo.backing("main", "file", presign=True)
                return staging | {"staging": staging, "checksum": put(staging["presigned_url"], b"1"), "size_bytes": 1}
            case "uploadPart" | "uploadPartCopy" | "completePresignMultipartUpload" | "abortPresignMultipartUpload":
                upload = repo.call("POST", "/branches/main/staging/pmpu", 201, path="file", parts=1)
                return {
                    "upload": upload["upload_id"],
                    "physical_address": upload["physical_address"],
                    "parts": [{"part_number": 1, "etag": put(upload["presigned_urls"][0], b"1")}],
                    "copy_source": {"repository": repo.name, "ref": "main", "path": "file", "range": "bytes=1-2"},
                }
        return {}

    def _dump_and_start_bare(self):
        creation = {"name": self.repo.name, "storage_namespace": self.repo.call("GET", "")["storage_namespace"]}
        dump = self.repo.call("PUT", "/refs/dump", 201)
        self.repo.call("DELETE", "", 204)
        rest = self.lake.rest
        wait_for(
            "a bare repository", lambda: rest.send("POST", "/repositories", json=creation, bare=True).status == 201
        )
        return dump


def generate(operation, mode, count):
    """The simplest case comes first. An operation that takes no input has no case that breaks the document."""
    cases = []

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    try:
        collect()
    except (hypothesis.errors.Unsatisfiable, SkipTest):
        assert mode == GenerationMode.NEGATIVE
    return cases


def blend(generated, values, choose, spell=lambda value: value):
    """Replaces fields of `generated` with what `choose` picks among their stand-ins, unless it picks none."""
    if not isinstance(generated, dict):
        return generated

    def field(name, value):
        choice = choose(values.get(name, EXTREME_NUMBERS + [1] * 8 if type(value) is int else [None]))
        return value if choice is None else spell(choice)

    return {name: field(name, value) for name, value in generated.items()}


def cases_of(operation, values):
    chance = random.Random(f"{SEED} {operation.label}")

    def usually_the_first(choices):
        return chance.choices([choices[0], chance.choice(choices), None], weights=[6, 3, 1])[0]

    cases = generate(operation, GenerationMode.POSITIVE, CASES)
    for number, case in enumerate(cases + generate(operation, GenerationMode.NEGATIVE, CASES // 2)):
        choose = usually_the_first if number else lambda choices: choices[0]
        case.path_parameters = blend(case.path_parameters, values, choose, lambda value: quote(str(value), safe=""))
        case.query = blend(case.query, values, choose)
        case.headers = type(case.headers)(blend(dict(case.headers), values, choose))
        case.body = blend(case.body, values, choose)
        yield case


@pytest.mark.timeout(240 + 20 * CASES)
def test_no_request_breaks_the_server_or_its_document(sandbox, monkeypatch):
    # Hypothesis and Schemathesis keep caches in the working directory.
    monkeypatch.chdir(sandbox.directory)
    write_tree(sandbox.directory / "importable", {"a": b"1"})
    importable = f"file://{sandbox.directory}/importable/"
    lake = Serve(sandbox, "--allowed-locations", importable).lake
    schema = schemathesis.openapi.from_url(f"{lake.url}/api/v1/openapi.json")
    schema.config.generation.update(with_security_parameters=False)

    faults, statuses, never_succeeded = {}, Counter(), set()
    with requests.Session() as session:
        for operation in (found.ok() for found in schema.get_all_operations()):
            name = operation.definition.raw["operationId"]
            values = Scene(lake, importable).values(name) if "repositories" in operation.path else {}
            never_succeeded.add(name)
            for case in cases_of(operation, values):
                response = case.call(session=session, headers=basic_auth(lake.keys), allow_redirects=False)
                statuses[response.status_code] += 1
                if response.status_code < 300:
                    never_succeeded.discard(name)
                try:
                    case.validate_response(response, checks=CHECKS)
                except FailureGroup as failure:
                    faults.setdefault(name, failure.message)
    print(f"{statuses.total()} cases, by status: {dict(sorted(statuses.items()))}")
    assert not faults, "\n\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert never_succeeded <= MAY_ALWAYS_REFUSE
