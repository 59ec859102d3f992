"""A plain client for the REST API, for tests of exact statuses and bodies. It never retries."""

import base64
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

import urllib3

from harness.s3 import Keys

http = urllib3.PoolManager(num_pools=32, maxsize=32, retries=False, timeout=120)


def basic_auth(keys: Keys) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{keys.id}:{keys.secret}".encode()).decode()}


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def status_of(address: str, path: str) -> int | None:
    """The status of an anonymous GET, or None if nothing answers."""
    try:
        return http.request("GET", f"http://{address}{path}").status
    except urllib3.exceptions.HTTPError:
        return None


def fetch(url: str) -> bytes:
    """Reads a presigned URL."""
    response = http.request("GET", url)
    assert response.status == 200, response.data
    return response.data


def put(url: str, data: bytes) -> str:
    """Writes to a presigned URL, and returns the ETag without its quotes."""
    response = http.request("PUT", url, body=data)
    assert response.status == 200, response.data
    return response.headers["ETag"].strip('"')


class Rest:
    def __init__(self, address: str, keys: Keys, base: str = "/api/v1") -> None:
        self.address = address
        self.keys = keys
        self.base = base

    def send(
        self,
        method: str,
        path: str,
        /,
        *,
        json: object = None,
        body: bytes | Iterable[bytes] | None = None,
        headers: dict[str, str] | None = None,
        stream: bool = False,
        **query: object,
    ) -> urllib3.BaseHTTPResponse:
        """Other keywords form the query, spelt as the Python SDK does: `True`, and `+` for a space."""
        url = f"http://{self.address}{self.base}{path}" + (f"?{urlencode(query, doseq=True)}" if query else "")
        headers = basic_auth(self.keys) | (headers or {})
        return http.request(method, url, json=json, body=body, headers=headers, preload_content=not stream)

    def call(self, method: str, path: str, status: int = 200, /, **request: Any) -> Any:
        """Requires `status`, and returns the JSON if there is any. An error must carry a message."""
        response = self.send(method, path, **request)
        assert response.status == status, f"{method} {path} gave {response.status}: {response.data[:500]!r}"
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        if status >= 400:
            assert is_json, response.headers
            assert response.json()["message"], response.data
        return response.json() if is_json and response.data else response.data

    def pages(self, path: str, /, **query: object) -> list[list[Any]]:
        pages = []
        while True:
            page = self.call("GET", path, **query)
            assert page["pagination"]["results"] == len(page["results"]), page
            assert isinstance(page["pagination"]["next_offset"], str), page
            pages.append(page["results"])
            if not page["pagination"]["has_more"]:
                return pages
            assert page["pagination"]["next_offset"] != query.get("after", ""), "the listing does not advance"
            query["after"] = page["pagination"]["next_offset"]

    def results(self, path: str, /, **query: object) -> list[Any]:
        return [result for page in self.pages(path, **query) for result in page]


def log_in(address: str, keys: Keys) -> Any:
    body = {"access_key_id": keys.id, "secret_access_key": keys.secret}
    response = http.request("POST", f"http://{address}/api/v1/auth/login", json=body)
    assert response.status == 200, response.data
    return response.json()
