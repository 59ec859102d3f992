"""Every page of the web UI. With VARVE_TEST_SCREENSHOTS naming a folder, each is also pictured there in both themes."""

import os
import re
from pathlib import Path

import pytest

from harness.browser import NARROW, WIDE, Tab, logged_in
from harness.serve import Serve
from harness.showcase import Showcase

MARK = """ "'><b id=injected><img src=x onerror=alert(1)>{{7*7}}"""
# What a keyboard or a screen reader could not use.
NAMELESS = """() => [...document
    .querySelectorAll('a, button, summary, input:not([type=hidden]), select, textarea, img')]
    .filter(it => !(it.textContent.trim() || it.ariaLabel || it.labels?.length || it.hasAttribute('alt')))
    .map(it => it.outerHTML)"""
REPEATED_IDS = (
    "() => [...document.querySelectorAll('[id]')].map(it => it.id).filter((id, at, all) => all.indexOf(id) < at)"
)


def test_every_page_keeps_text_as_text_names_its_controls_and_fits_a_phone(browser, sandbox):
    lake = Serve(sandbox).lake
    showcase, seen, marked = Showcase(lake, MARK), set(), set()
    with logged_in(browser, lake, viewport=NARROW) as tab:
        for name, (page, query) in showcase.pages().items():
            tab.open(page, **query)
            seen.add(tab.page.get_attribute("body", "data-page"))
            marked |= {name} if "onerror=alert(1)>{{7*7}}" in tab.text() else set()
            assert tab.page.locator("#injected, [onerror]").count() == 0, name
            assert tab.page.evaluate(NAMELESS) == tab.page.evaluate(REPEATED_IDS) == [], name
            assert tab.page.locator("h1").count() > 0, name
            assert tab.page.evaluate("document.documentElement.scrollWidth") == NARROW["width"], name

    source = (Path(__file__).parents[1] / "ui/src/pages/mod.rs").read_text()
    assert seen == set(re.findall(r'"([a-z-]+)" =>', source))
    expected = "objects objects-search object-csv object-json object-text object-markdown changes commits commit diff"
    assert marked >= {*expected.split(), "pulls", "pull", "run", "group", "policy"}


@pytest.mark.screenshots
def test_screenshots(browser, sandbox):
    folder, lake = Path(os.environ["VARVE_TEST_SCREENSHOTS"]), Serve(sandbox).lake
    pages = Showcase(lake).pages() | {"error": ("/repositories/absent/objects", {"status": 404})}
    for look, scheme, viewport in [("light", "light", WIDE), ("dark", "dark", WIDE), ("narrow", "light", NARROW)]:
        with Tab(browser, lake.url, color_scheme=scheme, viewport=viewport) as tab:
            tab.open("/login")
            tab.page.screenshot(path=folder / look / "login.png")
            tab.log_in(lake)
            for name, (page, query) in pages.items():
                tab.open(page, **query)
                for change in tab.page.locator(".changes summary", has_text="zones.csv").all():
                    change.click()
                    tab.page.wait_for_selector(".patch")
                tab.page.mouse.move(0, 0)
                tab.page.screenshot(path=folder / look / f"{name}.png", full_page=name != "audit")
    assert len(list(folder.glob("dark/*.png"))) == len(pages) + 1
