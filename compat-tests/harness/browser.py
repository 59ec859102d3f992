"""Headless Chromium, and a tab of it that fails a test on any script error, breach of the page's policy, or dialog."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, Request, sync_playwright

from harness.lake import Lake

# It calls nobody by itself, and can find no host but this one.
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WIDE = {"width": 1280, "height": 800}
NARROW = {"width": 375, "height": 700}


@contextmanager
def chromium() -> Iterator[Browser]:
    program = os.environ.get("VARVE_TEST_CHROMIUM")
    assert program, "VARVE_TEST_CHROMIUM is not set: run the tests through scripts/with-chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


class Tab:
    """With cookies of its own. It lasts for the length of a `with` block."""

    def __init__(self, browser: Browser, url: str, **options: Any) -> None:
        self.url = url
        options.setdefault("viewport", WIDE)
        self.context = browser.new_context(**options)
        self.page: Page = self.context.new_page()
        self.complaints: list[str] = []
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("dialog", lambda dialog: self.complaints.append(f"a dialog: {dialog.message}"))
        self.page.on("console", self._hear)
        self.page.on("request", self._watch)

    def _hear(self, message: ConsoleMessage) -> None:
        is_refusal = "the server responded with a status of 4" in message.text
        if message.type == "error" and not is_refusal:
            self.complaints.append(message.text)

    def _watch(self, request: Request) -> None:
        if not request.url.startswith(self.url) and not request.is_navigation_request():
            self.complaints.append(f"a request to {request.url}")

    def open(self, page: str = "", status: int = 200, **query: object) -> None:
        """`page` is what follows `/ui`."""
        response = self.page.goto(f"{self.url}/ui{page}?{urlencode(query)}")
        assert response
        assert response.status == status, f"{page} {query} gave {response.status}: {self.page.inner_text('body')}"

    def log_in(self, lake: Lake) -> None:
        """On the login page."""
        self.page.get_by_label("Access key id").fill(lake.keys.id)
        self.page.get_by_label("Secret access key").fill(lake.keys.secret)
        self.send(self.button("Log in"))

    def button(self, name: str) -> Locator:
        """In the open dialog, if there is one."""
        dialog = self.page.locator("dialog[open]")
        return (dialog if dialog.count() else self.page).get_by_role("button", name=name, exact=True)

    def send(self, control: Locator) -> None:
        """Clicks, and waits for the page that follows."""
        with self.page.expect_event("load"):
            control.click()

    def follow(self, name: str) -> None:
        self.send(self.page.get_by_role("link", name=name, exact=True).first)

    def submit(self, opener: str, button: str, fields: dict[str, str | bool] | None = None) -> None:
        """Opens a dialog, fills it in by its labels, and sends it."""
        self.button(opener).first.click()
        for label, value in (fields or {}).items():
            field = self.page.locator("dialog[open]").get_by_label(label, exact=True)
            if isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)
        self.send(self.button(button))

    def text(self, selector: str = "main") -> str:
        return self.page.inner_text(selector)

    def __enter__(self) -> "Tab":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.context.close()
        assert failure or not self.complaints, self.complaints


def logged_in(browser: Browser, lake: Lake, **options: Any) -> Tab:
    tab = Tab(browser, lake.url, **options)
    tab.open("/login")
    tab.log_in(lake)
    return tab
