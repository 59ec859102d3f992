"""Every operation, as every kind of caller.

The REST operations come from the OpenAPI document, which the router's own routes generate. The S3 ones are all that
botocore knows. One that is served and has no line here fails, and so does one that the gateway has no rule for.
"""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

import botocore.session
import pytest

from harness.repository import BINARY
from harness.rest import basic_auth, http
from harness.scene import Stage
from harness.signing import Signer, crc32
from harness.users import Users, allow, arn, assert_denied
from harness.wire import send

LEVELS = ["Anyone", "User", "Read", "Write", "Super", "Admin"]
REST = {
    "Anyone": """healthCheck getOpenApi getSetupState setup setupCommPrefs getAuthCapabilities login stsLogin oidcLogin
        oauthCallback""",
    "User": "getCurrentUser getLakeFSVersion postStatsEvents",
    "Read": """getConfig getStorageConfig listRepositories getRepository getRepositoryMetadata dumpRefs dumpSubmit
        dumpStatus listBranches listDeletedBranches getBranch getReflog diffBranch listTags getTag getCommit logCommits
        diffRefs findMergeBase listPullRequests getPullRequest getObject headObject statObject listObjects
        getUnderlyingProperties getPrefixTotals getInventory importStatus getGarbageCollectionConfig otfDiff""",
    "Write": """getBranchProtectionRules internalGetBranchProtectionRules restoreRefs restoreSubmit restoreStatus
        createBranch deleteBranch restoreBranch resetBranch hardResetBranch createTag deleteTag commit mergeIntoBranch
        revertBranch cherryPick rollbackBranch createPullRequest updatePullRequest mergePullRequest createSymlinkFile
        uploadObject uploadObjectPreflight deleteObject deleteObjects copyObject updateObjectUserMetadata renameObjects
        getPhysicalAddress linkPhysicalAddress stageObject createPresignMultipartUpload uploadPart uploadPartCopy
        completePresignMultipartUpload abortPresignMultipartUpload listRepositoryRuns getRun listRunHooks
        getRunHookOutput getGCRules listGarbageCollectionRuns getGarbageCollectionRun getGarbageCollectionReport
        internalGetGarbageCollectionRules uploadPartContent""",
    "Super": """createRepository deleteRepository setRepositoryMetadata deleteRepositoryMetadata importStart
        importCancel""",
    "Admin": """setBranchProtectionRules internalCreateBranchProtectionRule internalDeleteBranchProtectionRule
        createBranchProtectionRulePreflight listAuditRecords listUsers createUser getUser deleteUser listUserGroups
        listUserPolicies attachPolicyToUser detachPolicyFromUser listUserCredentials createCredentials getCredentials
        deleteCredentials listGroups createGroup getGroup deleteGroup listGroupMembers addGroupMembership
        deleteGroupMembership getGroupACL setGroupACL listGroupPolicies attachPolicyToGroup detachPolicyFromGroup
        listPolicies createPolicy getPolicy updatePolicy deletePolicy setGCRules deleteGCRules
        setGarbageCollectionRulesPreflight startGarbageCollection cancelGarbageCollection getMigratedCommit
        migrateCommit migrateBranch migrateTag deleteMigratedBranch deleteMigratedTag storeMigratedFile
        finishMigration internalSetGarbageCollectionRules internalDeleteGarbageCollectionRules getClusterStatus""",
}
S3 = {
    "Read": """ListBuckets HeadBucket GetBucketLocation GetBucketVersioning ListObjects ListObjectsV2 GetObject
        HeadObject GetObjectTagging ListMultipartUploads""",
    "Write": """PutObject CopyObject DeleteObject DeleteObjects CreateMultipartUpload UploadPart UploadPartCopy
        ListParts CompleteMultipartUpload AbortMultipartUpload""",
    "Super": "CreateBucket DeleteBucket",
}
# These are about no one repository, so a scope does not shut them.
UNSCOPED = {"getConfig", "getStorageConfig", "getGarbageCollectionConfig", "listRepositories", "ListBuckets"}
# It reads from a place in the blockstore, which no scope includes.
NEVER_SCOPED = {"importStart"}
# What is left to go wrong for a caller who is allowed: there is an admin and no provider, and small jobs end at once.
REFUSED_ANYWAY = {"setup": 409, "stsLogin": 404, "oidcLogin": 404, "oauthCallback": 404}
REFUSED_ANYWAY |= {"importCancel": 409, "cancelGarbageCollection": 409}


def needs(table):
    return {operation: level for level, operations in table.items() for operation in operations.split()}


@dataclass
class Caller:
    name: str
    level: str
    keys: object = None
    # For a scoped caller, whether the scope is the repository in question.
    in_scope: bool | None = None

    def may(self, operation, level):
        if self.in_scope is not None and LEVELS.index(level) > LEVELS.index("User") and operation not in UNSCOPED:
            return self.in_scope and operation not in NEVER_SCOPED and level != "Admin"
        return LEVELS.index(self.level) >= LEVELS.index(level)


class Cast:
    def __init__(self, lake):
        self._users = users = Users(lake)
        self._scoped = users.group()
        first = zip(LEVELS[2:], ["Viewers", "Developers", "SuperUsers", "Admins"], strict=True)
        self.callers = [
            Caller("anonymous", "Anyone"),
            Caller("a user in no group", "User", users.user().keys),
            Caller(
                "Super elsewhere", "Super", users.user(users.group("Super", lake.new_repository().name)).keys, False
            ),
            Caller("Super here", "Super", users.user(self._scoped).keys, True),
            *(Caller(level, level, users.user(group).keys) for level, group in first),
        ]

    def walk(self, operation, level, new_scene, changes, attempt):
        """`attempt` says whether a caller was allowed. Those who may not go first, and must leave no trace."""
        scene = new_scene()
        before, refused = scene.state(), [caller for caller in self.callers if not caller.may(operation, level)]
        for caller in refused:
            assert not attempt(self._enter(caller, scene), scene), f"{operation} is open to {caller.name}"
        assert scene.state() == before, f"{operation} was refused, and changed something"
        for number, caller in enumerate(caller for caller in self.callers if caller not in refused):
            scene = new_scene() if changes and number else scene
            assert attempt(self._enter(caller, scene), scene), f"{operation} is shut to {caller.name}"

    def _enter(self, caller, scene):
        if caller.in_scope:
            self._users.set_acl(self._scoped, "Super", *(scene.repositories or ["absent"]))
        return caller


@pytest.fixture(scope="module")
def stage(module_sandbox):
    return Stage(module_sandbox)


@pytest.fixture(scope="module")
def cast(stage):
    return Cast(stage.lake)


@pytest.fixture(scope="module")
def document(stage):
    return stage.lake.rest.call("GET", "/openapi.json")


def rest_operations(document):
    return {
        description["operationId"]: (method.upper(), route, description)
        for route, methods in document["paths"].items()
        for method, description in methods.items()
    }


def least(schema, values, document):
    """The least JSON that fits a schema, with the scene's values in it."""
    if "$ref" in schema:
        return least(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], values, document)
    if "oneOf" in schema:
        return least(schema["oneOf"][0], values, document)
    if "allOf" in schema:
        return {name: value for part in schema["allOf"] for name, value in least(part, values, document).items()}
    if schema.get("type") == "object":
        # A migrated branch needs the base that a migrated commit may lack.
        fields = {name: schema["properties"][name] for name in schema.get("required", [])}
        fields |= {name: field for name, field in schema.get("properties", {}).items() if name == "base"}
        return {name: values[name][0] if name in values else least(fields[name], values, document) for name in fields}
    return schema["enum"][0] if "enum" in schema else {"string": "text", "integer": 1, "array": []}.get(schema["type"])


def rest_request(route, description, values, document):
    parameters = {place: {} for place in ["path", "query"]}
    for parameter in (parameter for parameter in description["parameters"] if parameter.get("required")):
        parameters[parameter["in"]][parameter["name"]] = values[parameter["name"]][0]
    url = route.format(**{name: quote(str(value), safe="") for name, value in parameters["path"].items()})
    url += f"?{urlencode(parameters['query'])}"
    content = description.get("requestBody", {}).get("content", {})
    if "application/json" in content:
        return url, {"json": least(content["application/json"]["schema"], values, document), "headers": {}}
    return url, {"body": b"content" if content else None, "headers": BINARY}


def test_every_route_has_a_level(document):
    assert set(rest_operations(document)) == set(needs(REST))


@pytest.mark.parametrize("level", LEVELS)
def test_rest(stage, cast, document, level):
    for operation in REST[level].split():
        method, route, description = rest_operations(document)[operation]

        def attempt(caller, scene, method=method, route=route, description=description, operation=operation):
            url, request = rest_request(route, description, scene.values, document)
            request["headers"] = request["headers"] | (basic_auth(caller.keys) if caller.keys else {})
            response = http.request(method, f"{stage.lake.url}/api/v1{url}", redirect=False, **request)
            status = response.status
            if operation == "deleteObjects" and status == 200 and response.json()["errors"]:
                status = response.json()["errors"][0]["status_code"]
            assert status < 300 or status in (401, REFUSED_ANYWAY.get(operation)), (operation, caller, response.data)
            if status == 401 and caller.keys and method != "HEAD":
                assert b"insufficient permissions" in response.data, (operation, caller, response.data)
            return status != 401

        cast.walk(
            operation, level, lambda o=operation, r=route: stage.scene(o, r), method not in ("GET", "HEAD"), attempt
        )


def test_purging_needs_the_right_to_collect_garbage_too(stage):
    users, repo = Users(stage.lake), stage.lake.new_repository()
    collecting = allow("retention:RunGarbageCollection", arn(repo))
    for rights, lacking in [
        (["SuperUsers"], "retention:RunGarbageCollection"),
        (["Developers", collecting], "fs:DeleteRepository"),
    ]:
        assert_denied(users.user(*rights).view(repo).call("DELETE", "", 401, purge=True), lacking)
    users.user("SuperUsers", collecting).view(repo).call("DELETE", "", 204, purge=True)


class Bucket:
    """A scene for one S3 operation."""

    def __init__(self, lake, operation):
        self._lake, self._repo = lake, lake.new_repository()
        self.name, self.upload, self.etag = self._repo.name, "absent", ""
        if operation == "CreateBucket":
            self.name = lake.new_name()
        elif operation != "DeleteBucket":
            self._repo.upload("main", "file", b"content")
            at = self._repo.at("main/file")
            self.upload = lake.s3.create_multipart_upload(**at)["UploadId"]
            self.etag = lake.s3.upload_part(**at, UploadId=self.upload, PartNumber=1, Body=b"part")["ETag"]
        self.repositories = [self.name]

    def state(self):
        s3, bucket = self._lake.s3, {"Bucket": self._repo.name}
        uploads = s3.list_multipart_uploads(**bucket).get("Uploads", [])
        parts = [s3.list_parts(**bucket, Key=one["Key"], UploadId=one["UploadId"]).get("Parts") for one in uploads]
        return self._repo.state(), parts, self._lake.rest.send("GET", f"/repositories/{self.name}").status

    def request(self, model):
        """The least that botocore's model requires."""
        path, _, query = model.http["requestUri"].partition("?")
        target, query, headers = path.replace("{Bucket}", self.name).replace("{Key+}", "main/file"), [query], {}
        values = {"UploadId": self.upload, "CopySource": f"{self.name}/main/file"}
        for name in model.input_shape.required_members:
            place, value = model.input_shape.members[name].serialization, values.get(name, "1")
            if place.get("location") == "querystring":
                query.append(f"{place['name']}={quote(value, safe='')}")
            elif place.get("location") == "header":
                headers[place["name"]] = value
        part = f"<Part><PartNumber>1</PartNumber><ETag>{self.etag}</ETag></Part>"
        body = {
            "DeleteObjects": "<Delete><Object><Key>main/file</Key></Object></Delete>",
            "CompleteMultipartUpload": f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>",
        }.get(model.name, "")
        if model.name == "DeleteObjects":
            headers["x-amz-checksum-crc32"] = crc32(body.encode())
        return f"{target}?{'&'.join(filter(None, query))}".rstrip("?"), headers, body.encode()

    def send(self, model, keys):
        (target, headers, body), method, address = self.request(model), model.http["method"], self._lake.address
        return send(
            address, method, target, Signer(address, keys).headers(method, target, headers) if keys else headers, body
        )


@pytest.fixture(scope="module")
def s3_operations():
    service = botocore.session.get_session().get_service_model("s3")
    # Amazon serves that one at another host, with the request of ListBuckets.
    return {name: service.operation_model(name) for name in service.operation_names if name != "ListDirectoryBuckets"}


def test_s3(stage, cast, s3_operations):
    for operation, level in needs(S3).items():
        model = s3_operations[operation]

        def attempt(caller, bucket, model=model):
            reply = bucket.send(model, caller.keys)
            assert reply.status < 300 or reply.status == 403, (model.name, caller, reply.body)
            assert reply.outcome[1] in (None, "AccessDenied"), (model.name, caller, reply.body)
            return reply.status < 300 and reply.outcome[1] is None

        cast.walk(operation, level, lambda o=operation: Bucket(stage.lake, o), level != "Read", attempt)


def test_every_other_s3_operation_is_served_to_nobody(stage, cast, s3_operations):
    bucket = Bucket(stage.lake, "")
    before, others = bucket.state(), set(s3_operations) - set(needs(S3))
    assert len(others) > 80
    for operation in others:
        statuses = [bucket.send(s3_operations[operation], caller.keys).status for caller in cast.callers]
        assert (statuses[0], set(statuses[1:])) in [(403, {501}), (403, {400})], (operation, statuses)
    assert bucket.state() == before
