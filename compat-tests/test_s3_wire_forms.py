"""Requests and keys that an XML or HTTP library could quietly read as something else."""

from xml.etree import ElementTree

from harness.rest import http
from harness.s3 import s3_client
from harness.signing import Signer
from harness.wire import Exchange, send_s3


def test_cdata_in_a_key_deletes_nothing(lake, unchanged_repo):
    for key in ["main/file<![CDATA[&more]]>", "main/file<!-- -->more"]:
        body = f"<Delete><Object><Key>{key}</Key></Object></Delete>".encode()
        assert send_s3(lake, "POST", f"/{unchanged_repo.name}?delete", body=body).outcome == (400, "MalformedXML")


def test_white_space_in_a_key_survives_xml_both_ways(lake, repo):
    paths = ["a", "a\n", "a\rb", "a "]
    for path in paths:
        repo.upload("main", path, b"x")
    listing = ElementTree.fromstring(send_s3(lake, "GET", f"/{repo.name}?list-type=2&prefix=main%2F").body)
    assert [key.text for key in listing.iterfind(".//{*}Key")] == [f"main/{path}" for path in paths]

    doomed = [{"Key": f"main/{path}"} for path in paths[1:]]
    assert lake.s3.delete_objects(Bucket=repo.name, Delete={"Objects": doomed})["Deleted"] == doomed
    assert repo.paths() == ["a"]


def test_an_objects_own_control_characters_are_not_escaped(lake, repo):
    lake.s3.put_object(**repo.at("main/a.xml"), Body=b"<a>\r\x01</a>", ContentType="application/xml")
    assert lake.s3.get_object(**repo.at("main/a.xml"))["Body"].read() == b"<a>\r\x01</a>"


def test_a_post_with_no_body_needs_no_length(lake, repo):
    target = f"/{repo.name}/main/a?uploads"
    with Exchange(lake.address, "POST", target, Signer(lake.address, lake.keys).headers("POST", target)) as exchange:
        assert exchange.reply().status == 200


def test_a_v2_presigned_put_with_headers(lake, repo):
    s3 = s3_client(lake.address, lake.keys, signature_version="s3")
    url = s3.generate_presigned_url(
        "put_object", repo.at("main/a") | {"ContentType": "text/csv", "Metadata": {"k": "v"}}
    )
    headers = {"content-type": "text/csv", "x-amz-meta-k": "v"}
    assert http.request("PUT", url, body=b"x", headers=headers | {"x-amz-meta-k": "other"}).status == 403
    assert http.request("PUT", url, body=b"x", headers=headers).status == 200
    head = lake.s3.head_object(**repo.at("main/a"))
    assert (head["ContentType"], head["Metadata"]) == ("text/csv", {"k": "v"})


def test_a_directory_of_branches_wins_over_a_commit_id_prefix(lake, repo):
    prefix = repo.commit("main", {"committed": b"1"})[:8]
    repo.branch(f"{prefix}/work")
    listed = lake.s3.list_objects_v2(Bucket=repo.name, Prefix=f"{prefix}/")["Contents"]
    assert [entry["Key"] for entry in listed] == [f"{prefix}/work/committed"]


def test_a_name_that_only_lakefs_allows_is_still_a_bucket(lake):
    repo = lake.new_repository(f"{lake.new_name()}-")
    lake.s3.put_object(**repo.at("main/a"), Body=b"x")
    assert lake.s3.get_object(**repo.at("main/a"))["Body"].read() == b"x"
