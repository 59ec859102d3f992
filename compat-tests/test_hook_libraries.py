"""Lua's libraries, against Python's and against real files and stores."""

import hashlib
import hmac
import io
import json
import re
import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from harness.hook_fixtures import repo as repo
from harness.hook_fixtures import serve as serve
from harness.hooks import FOLDER, action, error_of, hook, lua, output_of, outputs, runs
from harness.minio import BUCKET
from harness.s3 import s3_client
from harness.serve import Serve

NAMES = "lakefs strings path regexp time uuid aws net/url net/http crypto/aes crypto/hmac crypto/md5 crypto/sha256"
NAMES += " encoding/json encoding/yaml encoding/base64 encoding/hex encoding/parquet encoding/z85enc"
PRELUDE = " ".join(f'local {name.split("/")[-1]} = require("{name}")' for name in NAMES.split())
# The first of December 2026, at 09:05:07.25 in UTC.
MOMENT = "1796115907.25e9"


def evaluate(repo, *expressions, setup="", **args):
    """The values of each expression: the only one, or a list. An error is its message after a `!`."""
    show = "local function show(ok, ...) print(json.marshal(ok and array({...}) or {'!' .. ...}):sub(1, -2)) end"
    lines = [f"show(pcall(function() return {expression} end))" for expression in expressions]
    printed = output_of(repo, lua("\n".join([PRELUDE, setup, show, *lines]), args=args)).splitlines()
    return [values[0] if len(values) == 1 else values for values in map(json.loads, printed)]


def check(repo, table, **more):
    """An expected error is `!` and a part of its message."""

    def like(value, wanted):
        is_such_error = str(value).startswith("!") and str(wanted).startswith("!") and wanted[1:] in value
        return wanted if is_such_error else value

    assert dict(zip(table, map(like, evaluate(repo, *table, **more), table.values()), strict=True)) == table


def test_strings_and_paths(repo):
    table = {
        'strings.split("a,,b.", ",")': ["a", "", "b."],
        'strings.split("aé", "")': ["a", "é"],
        'strings.split("", ",")': [""],
        'strings.trim(" \\t a b\\n")': "a b",
        'strings.replace("a.a.a", ".", "%1", 1), strings.replace("a.a.a", ".", "", -1)': ["a%1a.a", "aaa"],
        'strings.has_prefix("ab", "a"), strings.has_suffix("ab", "a"), strings.contains("a[b", "[")': [
            True,
            False,
            True,
        ],
        'hex.encode(strings.trim(" \\255 "))': "ff",
        "strings.split({})": "!bad argument #1 to `split`",
        'path.parse("a/b/c.csv")': {"parent": "a/b/", "base_name": "c.csv"},
        'path.parse("a/b/")': {"parent": "a/", "base_name": "b"},
        'path.parse("a", "::")': {"parent": "", "base_name": "a"},
        'path.join("/", "s3://b/", "/x", "y/"), path.join("/", "", "a"), path.default_separator()': [
            "s3://b/x/y/",
            "/a",
            "/",
        ],
        'path.is_hidden("a/_b/c"), path.is_hidden("a_/b"), path.is_hidden("a|.b", "|", ".")': [True, False, True],
        'path.extract_dir_name("a/b/c"), path.extract_dir_name("a"), path.extract_dir_name("/a")': ["a/b", ".", "/"],
    }
    check(repo, table)


def test_regular_expressions(repo):
    table = {
        r'regexp.match([[^https?:\/\/\w+]], "http://a"), regexp.match("(?i)^B", "ab")': [True, False],
        'regexp.quote_meta("a.b-c*")': r"a\.b-c\*",
        'pair.find("x a=1"), pair.find("")': ["a=1", ""],
        'pair.find_submatch("a= b=2")': ["a=", "a", ""],
        '#pair.find_submatch("")': 0,
        'pair.find_all("a=1 b=2 c=3", 2)': ["a=1", "b=2"],
        'pair.find_all_submatch("a=1 b=2", -1)': [["a=1", "a", "1"], ["b=2", "b", "2"]],
        'regexp.match("(", "")': '!invalid regular expression "(": unclosed group',
    }
    check(repo, table, setup=r"local pair = regexp.compile([[(\w)=(\d)?]])")


def test_encodings(repo):
    table = {
        'json.marshal({b = {1, 2.5, "é"}, a = {}, c = array({})})': '{"a":{},"b":[1,2.5,"é"],"c":[]}\n',
        "json.marshal({2^53})": "[9007199254740992]\n",
        'json.marshal({a = {1}}, {indent = " ", prefix = ">"})': '{\n> "a": [\n>  1\n> ]\n>}\n',
        'json.marshal({[2] = "x"}), json.marshal(nil)': ['{"2":"x"}\n', "null\n"],
        'json.unmarshal([[{"a": [], "b": null, "c": [1, null, 3]}]])': {"a": [], "c": [1, None, 3]},
        'json.unmarshal([[{"b": null}]], {null = json.null})': {"b": None},
        'json.unmarshal("{")': "!invalid JSON",
        "json.marshal({f = print})": "!cannot encode function",
        "json.marshal({0/0})": "!cannot encode",
        r'yaml.unmarshal("on: no\n1: [true, 1.5, ~, x]\nd: 2026-12-01")': {
            "on": "no",
            "1": [True, 1.5, None, "x"],
            "d": "2026-12-01",
        },
        r'yaml.unmarshal("mode: 0755\n---\nother: 1"), yaml.unmarshal("") == nil': [{"mode": 493}, True],
        r'yaml.unmarshal("a: 1\nb: [")': "!invalid YAML on line 2",
        r'base64.encode("\251\255"), base64.url_encode("\251\255")': ["+/8=", "-_8"],
        r'hex.encode(base64.decode("+/\n8=") .. base64.url_decode("-_8")), hex.decode("6F6b")': ["fbfffbff", "ok"],
        'base64.decode("*")': "!invalid base64",
        'hex.decode("abc")': "!invalid hex",
        'z85enc.decode_uuid("ab^-aqEH.-t@S}K{vb[*k^")': ["d2c639aa-8816-431a-aaf6-d3fe2512ff61", "ab"],
        'z85enc.decode_uuid("short")': "!UUID",
    }
    check(repo, table)
    value = {"text": "a: b\nc", "on": "no", "number": "1", "list": [1, {"a": True}]}
    text, first, second = evaluate(repo, "yaml.marshal(args.value)", "uuid.new()", "uuid.new()", value=value)
    assert (yaml.safe_load(text), uuid.UUID(first).version, str(uuid.UUID(first))) == (value, 4, first)
    assert first != second


def test_cryptography(repo):
    key, vector, padder = b"k" * 32, b"v" * 16, padding.PKCS7(128).padder()
    encryptor = Cipher(algorithms.AES(key), modes.CBC(vector)).encryptor()
    sealed = vector + encryptor.update(padder.update(b"from Python") + padder.finalize())
    table = {
        'hex.encode(sha256.digest("a")), md5.digest("a")': [
            hashlib.sha256(b"a").hexdigest(),
            hashlib.md5(b"a").hexdigest(),
        ],
        'hex.encode(hmac.sign_sha256("text", "key"))': hmac.digest(b"key", b"text", "sha256").hex(),
        'hex.encode(hmac.sign_sha1("text", "key"))': hmac.digest(b"key", b"text", "sha1").hex(),
        f'aes.decryptCBC(key, hex.decode("{sealed.hex()}"))': "from Python",
        'aes.decryptCBC(key:sub(9), aes.encryptCBC(key:sub(9), "both ways"))': "both ways",
        'aes.encryptCBC(key, "") == aes.encryptCBC(key, "")': False,
        'aes.encryptCBC("short", "")': "!16, 24 or 32 bytes",
        'aes.decryptCBC(key, "short")': "!cannot decrypt",
    }
    check(repo, table, setup='local key = ("k"):rep(32)')


def test_time(repo):
    table = {
        'time.format(t, "2006-01-02T15:04:05Z07:00", "UTC")': "2026-12-01T09:05:07Z",
        'time.format(t, "Mon Jan _2 3:4:5.000 PM", "America/New_York")': "Tue Dec  1 4:5:7.250 AM",
        'time.format(t, "MST -0700 06", "America/New_York")': "EST -0500 26",
        'time.format(t, "Monday, January 2 (002)", "Asia/Seoul")': "Tuesday, December 1 (335)",
        'time.format(t, "05.999 %d Z07:00", "Asia/Seoul")': "07.25 %d +09:00",
        'time.format(t, "2006.01.02", "")': "2026.12.01",
        'time.format_iso(t), time.format_iso(t, "Asia/Kolkata")': [
            "2026-12-01T09:05:07+00:00",
            "2026-12-01T14:35:07+05:30",
        ],
        'time.format(t, "", "Mars/Base")': "!unknown time zone",
        'time.parse_iso("2026-12-01T18:05:07.25+09:00") == t, time.parse_iso("2026-12-01T09:05:07.25Z") == t': [
            True,
            True,
        ],
        'time.format_iso(time.parse("Jan 2, 2006 3:04PM", "Mar 7, 2026 1:30PM"))': "2026-03-07T13:30:00+00:00",
        'time.format_iso(time.parse("20060102", "20260307"))': "2026-03-07T00:00:00+00:00",
        'time.parse("2006-01-02", "2026-02-30")': '!cannot parse "2026-02-30"',
        "time.format_iso(time.add(t, {hour = -10, second = 3}))": "2026-11-30T23:05:10+00:00",
        "(function(start) time.sleep(2e7) return time.since(start) >= 1.9e7 end)(time.now())": True,
    }
    check(repo, table, setup=f"local t = {MOMENT}")
    before, (now,), after = time.time(), evaluate(repo, "time.now() / 1e9"), time.time()
    assert before <= now <= after


def test_urls_and_requests(repo, receiver):
    receiver.answers["/a"] = lambda it: (418, b"\xff" + it.body, [("x-one", "1"), ("X-MANY", "a"), ("x-many", "b")])
    parts = {"scheme": "s3", "host": "B:1", "path": "/a b/../c", "query": "q=%20", "fragment": "f g"}
    table = {
        'url.parse("S3://me@B:1/a%20b/../c?q=%20#f%20g")': parts,
        'url.parse("a/b:c").path, url.parse("file:///a").path': ["a/b:c", "/a"],
        'url.build_url("s3", "b", "k=1/a b%é?", "q=1", "f")': "s3://b/k=1/a%20b%25%C3%A9%3F?q=1#f",
        'url.query_unescape("a+b%2B"), url.path_unescape("a+b%20"), url.path_escape("a/b c=")': [
            "a b+",
            "a+b ",
            "a%2Fb%20c=",
        ],
        'url.query_unescape("100%")': "!invalid URL escape",
        'status, hex.encode(body), headers["X-One"], headers["X-Many"], line': [
            418,
            "ff00",
            "1",
            ["a", "b"],
            "418 I'm a teapot",
        ],
        '(http.request(args.url, "text"))': 200,
        "(http.request(args.url))": 200,
        'http.request("file:///etc/passwd")': "!must start with http",
        "http.request({})": "!missing request url",
        r'http.request({url = args.url, headers = {a = "b\r\nc: d"}})': "!a character that a header cannot",
        'http.request(args.url, ("x"):rep(33 * 2^20))': "!at most 32 MiB",
    }
    setup = r"""local status, body, headers, line = http.request({
        url = args.url .. "/a", method = "PUT", body = "\0", headers = {One = 1, Many = {"a", "b"}}})"""
    check(repo, table, setup=setup, url=receiver.url)
    assert [(request.method, request.body) for request in receiver.requests] == [
        ("PUT", b"\0"),
        ("POST", b"text"),
        ("GET", b""),
    ]
    assert (receiver.requests[0].headers["One"], receiver.requests[0].headers.get_all("Many")) == ("1", ["a", "b"])


def test_the_lakefs_client(repo):
    first = repo.head()
    repo.commit("main", {"a b+/é&": b"\0\xff", "a b+/2": b"", "c": b"3"})
    repo.branch("team/x")
    repo.upload("team/x", "d/new", b"4")
    table = {
        'hex.encode(select(2, lakefs.get_object(r, "team/x", "a b+/é&")))': "00ff",
        '(lakefs.get_object(r, "main", "absent")), (lakefs.get_object("absent", "main", "c"))': [404, 404],
        'json.unmarshal(select(2, lakefs.stat_object(r, "main~0", "c"))).size_bytes': 1,
        'paths(lakefs.list_objects(r, "main"))': ["a b+/2", "a b+/é&", "c"],
        'paths(lakefs.list_objects(r, "main", "a b+/2", "a b+/", "/", 1, false))': ["a b+/é&"],
        'paths(lakefs.list_objects(r, "main", nil, nil, "/"))': ["a b+/", "c"],
        f'paths(lakefs.diff_refs(r, "{first}", "main", "", "", "/", 1))': ["a b+/"],
        f'#paths(lakefs.diff_refs(r, "main", "{first}"))': 0,
        f'#paths(lakefs.diff_refs(r, "main", "{first}", "", "", "", 9, "two_dot"))': 3,
        'paths(lakefs.diff_branch(r, "team/x", "", 9, "d", "/"))': ["d/"],
        'lakefs.create_tag(r, "main", "v/1")': [201, {"id": "v/1", "commit_id": repo.head()}],
        '(lakefs.create_tag(r, "main", "v/1"))': 409,
        'lakefs.update_object_user_metadata(r, "team/x", "c", {rows = 1})': 201,
        '(lakefs.list_objects("../auth/users", "main"))': 400,
    }
    setup = """local r = action.repository_id
    local function paths(_, page)
      local all = array({}) for i, it in ipairs(page.results) do all[i] = it.path end return all
    end"""
    check(repo, table, setup=setup)
    assert repo.stat("team/x", "c")["metadata"] == {"rows": "1"}


def test_the_action_table_and_a_script_by_path(repo):
    parent, script = repo.head(), b'\xef\xbb\xbfprint(require("encoding.json").marshal({action, args, username}))\r\n'
    args = {"list": [1, "a"], "nested": {"flag": False}}
    files = action("post-commit", hook("lua", "show", script_path="a b/é.lua", args=args)) | {"a b/é.lua": script}
    commit = repo.get_commit(repo.commit("main", files, metadata={"k": "v"}))
    (run,) = runs(repo, 1)
    table, given, user = json.loads(outputs(repo, run)["show"])
    assert (given, user) == (args, "admin")
    assert table == dict.fromkeys(["tag_id", "merge_source", "pre_run_id", "candidate_id"], "") | {
        "action_name": "check",
        "hook_id": "show",
        "run_id": run["run_id"],
        "event_type": "post-commit",
        "repository_id": repo.name,
        "storage_namespace": repo.call("GET", "")["storage_namespace"],
        "branch_id": "main",
        "source_ref": commit["id"],
        "commit_id": commit["id"],
        "previous_commit_id": parent,
        "commit": {name: commit[name] for name in ["message", "committer", "metadata", "parents", "meta_range_id"]}
        | {"version": 1, "creation_date": datetime.fromtimestamp(commit["creation_date"], UTC).strftime("%FT%TZ")},
    }


def test_errors_name_their_place(repo):
    repo.commit("main", {f"{FOLDER}s.lua": b"\nlocal x = nil + 1"})
    assert error_of(repo, hook("lua", "ab", script_path=f"{FOLDER}s.lua")).startswith(
        "_lakefs_actions/s.lua:2: attempt"
    )
    assert error_of(repo, lua("\n\nif")).startswith("script:3: unexpected symbol")
    assert error_of(repo, lua('\nlocal x = require("encoding/hex").decode("z")')).startswith("script:2: invalid hex")
    assert error_of(repo, lua('require("hook").fail("just <this>")')) == "just <this>"
    assert error_of(repo, lua("error({})")).startswith("table: ")
    assert 'script_path "absent": HTTP 404' in error_of(repo, hook("lua", "ab", script_path="absent"))


def test_the_clients_that_are_left_out_say_so(repo):
    table = {
        "aws.glue_client()": "!Varve has no Glue client",
        'require("azure").blob_client("a", "b")': "!Varve has no Azure client",
        'require("gcloud").gs_client("")': "!Varve has no Google Cloud Storage client",
        'require("databricks").client()': "!Varve has no Databricks client",
        'require("lakefs/catalogexport/glue_exporter").export_glue()': "!Varve has no Glue client",
        'require("lakefs/catalogexport/unity_exporter").register_tables()': "!Varve has no Databricks client",
    }
    check(repo, table)


def parquet_file(table, **options):
    pq.write_table(table, written := io.BytesIO(), **options)
    return written.getvalue()


def test_a_parquet_files_schema(repo):
    columns = {
        "id": pa.array([1], pa.int64()),
        "user": pa.array([{"email": "a"}]),
        "price": pa.array([Decimal("1.50")], pa.decimal128(5, 2)),
        "at": pa.array([0], pa.timestamp("us", "UTC")),
        "local": pa.array([0], pa.timestamp("ns")),
    }
    data = parquet_file(pa.table(columns))
    repo.commit("main", {"f": data, "empty": b"", "cut": data[-20:], "spoilt": data[:-208] + bytes(200) + data[-8:]})
    fields = [
        ("id", "INT64", ""),
        ("user", "N/A", ""),
        ("user.email", "BYTE_ARRAY", "STRING"),
        ("price", "FIXED_LEN_BYTE_ARRAY", "DECIMAL(5,2)"),
        ("at", "INT64", "TIMESTAMP_MICROS"),
        ("local", "INT64", "TIMESTAMP_NANOS_LOCAL"),
    ]
    schema = [
        {"path": path, "name": path.split(".")[-1], "type": kind, "logical_type": logical, "repetition": "OPTIONAL"}
        for path, kind, logical in fields
    ]
    table = {
        'parquet.get_schema(select(2, lakefs.get_object(r, "main", "f")))': schema,
        'parquet.read_schema(r, "main", "f")': schema,
        'parquet.get_schema("id,name")': "!not a readable Parquet file",
        'parquet.get_schema(("\\255"):rep(9) .. "\\9\\0\\0\\0PAR1")': "!not a readable Parquet file",
        'parquet.read_schema(r, "main", "empty")': '!"empty" is not a readable Parquet file',
        'parquet.read_schema(r, "main", "cut")': "!cut short",
        'parquet.read_schema(r, "main", "absent")': '!cannot read "absent": 404',
    }
    check(repo, table, setup="local r = action.repository_id")


def test_the_schema_reader_fetches_only_the_footer(sandbox):
    """The file is larger than the script's memory, and its footer than the first read."""
    repo = Serve(sandbox, "--hook-memory-mib", "4").lake.new_repository()
    data = parquet_file(pa.table({f"c{number}": range(1000) for number in range(900)}), compression="none")
    assert len(data) > 4 << 20
    assert int.from_bytes(data[-8:-4], "little") > 64 << 10
    repo.commit("main", {"f": data})
    table = {
        '#parquet.read_schema(action.repository_id, "main", "f")': 900,
        'lakefs.get_object(action.repository_id, "main", "f")': "!--hook-memory-mib",
    }
    check(repo, table)


def test_the_s3_client(repo, minio):
    s3, folder = s3_client(minio.address, minio.keys), f"{repo.name}/"
    for number in range(1001):
        s3.put_object(Bucket=BUCKET, Key=f"{folder}many/{number}<&>")
    odd = " a+b é%20?#"
    table = {
        'client.put_object(b, k .. args.odd, "\\0\\255")': [],
        "hex.encode((client.get_object(b, k .. args.odd)))": "00ff",
        'client.get_object(b, k .. "absent")': ["", False],
        'client.put_object(b, k .. "gone", "")': [],
        'client.get_object(b, k .. "gone")': ["", True],
        'client.delete_object(b, k .. "gone")': [],
        "keys(client.list_objects(b, k))": [f"prefix {folder}many/", f"object {folder}{odd}"],
        '#page.results, page.is_truncated, #client.list_objects(b, k, page.next_continuation_token, "").results': [
            1000,
            True,
            1,
        ],
        'client.delete_recursive(b, k .. "many/")': [],
        'client.delete_recursive(b, k .. "many/"), 1': [None, 1],
        'client.put_object(b, k .. "a/../b", "")': "!only dots",
        'client.put_object("absent", "k", "")': "!404 NoSuchBucket",
        'aws.s3_client(args.id, "wrong", "", args.url).get_object(b, "k")': "!403 SignatureDoesNotMatch",
        'aws.s3_client("a", "b", "", "nonsense").get_object(b, "k")': "!must be a URL",
    }
    setup = f"""local client, b, k = aws.s3_client(args.id, args.secret, "us-east-1", args.url), "{BUCKET}", "{folder}"
    local page = client.list_objects(b, k, nil, "")
    local function keys(page)
      local all = {{}} for i, it in ipairs(page.results) do all[i] = it.type .. " " .. it.key end return all
    end"""
    check(repo, table, setup=setup, id=minio.keys.id, secret=minio.keys.secret, url=f"http://{minio.address}", odd=odd)
    (left,) = s3.list_objects_v2(Bucket=BUCKET, Prefix=folder)["Contents"]
    assert left["Key"] == folder + odd
    (listed,) = evaluate(
        repo,
        "client.list_objects(b, k).results[1]",
        setup=setup,
        id=minio.keys.id,
        secret=minio.keys.secret,
        url=f"http://{minio.address}",
    )
    assert (listed["size"], listed["etag"]) == (2, left["ETag"])
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", listed["last_modified"])
