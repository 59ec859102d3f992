"""The web UI over plain HTTP: a client that keeps cookies and follows no redirect, and what its pages hold."""

from collections.abc import Iterator
from functools import cached_property
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urlencode

import urllib3

from harness.lake import Lake
from harness.repository import Repository
from harness.rest import http
from harness.s3 import Keys

SESSION = "varve_session"
_VOID = {"img", "input", "link", "meta", "br", "hr"}


class Element:
    def __init__(self, tag: str, attributes: dict[str, str]) -> None:
        self.tag, self.attributes = tag, attributes
        self.children: list[Element | str] = []

    def __getitem__(self, attribute: str) -> str:
        return self.attributes[attribute]

    def _inside(self) -> Iterator["Element"]:
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child._inside()

    def all(self, selector: str, **attributes: str) -> list["Element"]:
        """`selector` is `tag`, `.class` or `tag.class`, or several with spaces between, each inside the one before."""
        outer, _, inner = selector.partition(" ")
        tag, _, name = outer.partition(".")
        found = [it for it in self._inside() if tag in ("", it.tag)]
        found = [it for it in found if not name or name in it.attributes.get("class", "").split()]
        if inner:
            return [it for around in found for it in around.all(inner, **attributes)]
        return [it for it in found if attributes.items() <= it.attributes.items()]

    @property
    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def texts(self, selector: str, **attributes: str) -> list[str]:
        return [it.text for it in self.all(selector, **attributes)]


class _Parser(HTMLParser):
    def __init__(self, root: Element) -> None:
        super().__init__()
        self._open = [root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, {name: value or "" for name, value in attrs})
        self._open[-1].children.append(element)
        if tag not in _VOID:
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if tag not in _VOID:
            assert self._open.pop().tag == tag, f"</{tag}> closes something else"

    def handle_data(self, data: str) -> None:
        self._open[-1].children.append(data)


class Answer:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self.status, self.headers, self.data = response.status, response.headers, response.data

    @cached_property
    def html(self) -> Element:
        _Parser(root := Element("", {})).feed(self.data.decode())
        return root

    @property
    def cookies(self) -> dict[str, tuple[str, set[str]]]:
        """The value and the attributes of each that it sets."""
        parts = [header.split("; ") for header in self.headers.getlist("Set-Cookie")]
        return {pair.partition("=")[0]: (pair.partition("=")[2], set(attributes)) for pair, *attributes in parts}

    @property
    def notice(self) -> str:
        """What the next page will say."""
        return unquote(self.cookies["varve_notice"][0])

    @property
    def alert(self) -> str:
        return " ".join(self.html.texts("", role="alert")[0].split())

    @property
    def notes(self) -> str:
        return " ".join(self.html.texts("p.note"))

    @property
    def grid(self) -> list[list[str]]:
        """The names of a preview's columns, and then its rows."""
        (table,) = self.html.all("table.grid")
        names = ["".join(it for it in th.children if isinstance(it, str)) for th in table.all("thead th")]
        return [names, *(row.texts("td") for row in table.all("tbody tr"))]


class Visitor:
    """A `page` is what follows `/ui`. `headers` go with each request, as a proxy's would."""

    def __init__(self, url: str, headers: dict[str, str] | None = None, pool: urllib3.PoolManager = http) -> None:
        self.url, self._headers, self._pool = url, headers or {}, pool
        self.cookies: dict[str, str] = {}

    def send(
        self, method: str, target: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> Answer:
        """Every cookie goes to every path, which a browser would not do."""
        jar = {"Cookie": "; ".join(map("=".join, self.cookies.items()))} if self.cookies else {}
        headers = self._headers | jar | (headers or {})
        answer = Answer(self._pool.request(method, self.url + target, body=body, headers=headers, redirect=False))
        self.cookies |= {name: value for name, (value, _) in answer.cookies.items()}
        self.cookies = {name: value for name, value in self.cookies.items() if value}
        return answer

    def get(self, page: str = "", status: int | None = 200, /, **query: object) -> Answer:
        return _expect(self.send("GET", _target(page, query)), status, page, query)

    def post(
        self,
        page: str,
        form: dict[str, Any],
        status: int | None = 303,
        /,
        *,
        headers: dict[str, str] | None = None,
        **query: object,
    ) -> Answer:
        """Sends the form as it is."""
        headers = {"Content-Type": "application/x-www-form-urlencoded"} | (headers or {})
        answer = self.send("POST", _target(page, query), urlencode(form, doseq=True).encode(), headers)
        return _expect(answer, status, page, form)

    def log_in(self, keys: Keys, status: int = 303, **query: Any) -> Answer:
        return self.post("/login", {"key": keys.id, "secret": keys.secret}, status, **query)

    @cached_property
    def csrf(self) -> str:
        return self.get("/account").html.all("body")[0]["data-csrf"]

    def act(self, page: str, action: str, fields: dict[str, Any], status: int | None = 303, /, **query: Any) -> Answer:
        return self.post(page, {"csrf": self.csrf, "do": action} | fields, status, **query)

    def upload(
        self, repo: Repository, ref: str, path: str, data: bytes, headers: dict[str, str] | None = None
    ) -> Answer:
        """As the script does, unless other headers are given."""
        target = _target(within(repo, "raw"), {"ref": ref, "path": path})
        return self.send("PUT", target, data, {"X-CSRF-Token": self.csrf} if headers is None else headers)

    def pages(self, page: str, /, **query: object) -> list[Answer]:
        """The first, and each that "Next page" leads to."""
        found, seen = [self.get(page, **query)], set()
        while links := found[-1].html.all("a", rel="next"):
            (target,) = (link["href"] for link in links)
            assert target not in seen, "the list does not advance"
            seen.add(target)
            found.append(_expect(self.send("GET", target), 200, target, {}))
        return found


def _target(page: str, query: dict[str, object]) -> str:
    return f"/ui{page}" + (f"?{urlencode(query)}" if query else "")


def _expect(answer: Answer, status: int | None, page: str, fields: object) -> Answer:
    """With no status, any that does not blame the server."""
    is_right = answer.status == status if status else answer.status < 500
    assert is_right, f"{page} {str(fields)[:300]} gave {answer.status}: {answer.data.partition(b'<main')[2][:1500]!r}"
    return answer


def within(repo: Repository, page: str) -> str:
    return f"/repositories/{repo.name}/{page}"


def visitor_of(lake: Lake) -> Visitor:
    visitor = Visitor(lake.url)
    visitor.log_in(lake.keys)
    return visitor
