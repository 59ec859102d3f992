"""People at work in the web UI, in headless Chromium. Each step is checked through the API."""

import pytest
from playwright.sync_api import expect

from harness import hooks
from harness.browser import Tab, logged_in
from harness.repository import Repository
from harness.users import Users

HTML = "<img src=x onerror=alert(1)>"


def upload(tab, files, folder=None):
    tab.button("Upload").click()
    chosen = [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    tab.page.get_by_label("Choose files").set_input_files(chosen)
    if folder is not None:
        tab.page.get_by_label("Into the folder").fill(folder)
    return tab.button("Upload")


def commit(tab, message):
    tab.page.get_by_label("Message").fill(message)
    tab.send(tab.button("Commit"))


@pytest.fixture
def tab(browser, lake):
    with logged_in(browser, lake) as opened:
        yield opened


def test_from_a_new_repository_to_a_merged_pull_request(browser, lake):
    repo = Repository(lake.address, lake.keys, lake.new_name())
    with Tab(browser, lake.url) as tab:
        tab.page.goto(lake.url)
        assert tab.page.url == f"{lake.url}/ui/login"
        tab.log_in(lake)
        tab.submit("New repository", "Create repository", {"Name": repo.name, "Add sample data": True})
        assert "A varve is one year's layer" in tab.text(".prose")

        tab.send(upload(tab, {f"{HTML}.txt": b"one\n"}, "notes"))
        assert f"{HTML}.txt" in tab.text(".files")
        tab.follow("Review and commit")
        commit(tab, f"Add {HTML}")
        assert tab.text("h1") == repo.get_commit("main")["message"] == f"Add {HTML}"
        assert repo.read("main@", f"notes/{HTML}.txt") == b"one\n"

        script = f'print("{HTML}"); assert(action.commit.message ~= "wip", "say what changed")'
        repo.commit("main", hooks.action("pre-commit", hooks.lua(script)))
        tab.follow("Objects")
        tab.submit("New branch", "Create branch", {"Name": "feature/more"})
        tab.send(upload(tab, {"more.txt": b"two\n"}))
        tab.follow("Changes")
        commit(tab, "wip")
        assert "say what changed" in tab.text("[role=alert]")
        expect(tab.page.get_by_label("Message")).to_have_value("wip")
        tab.follow("Read the hook's log")
        assert tab.text(".log").startswith(f"{HTML}\n")
        assert repo.uncommitted("feature/more") == {"more.txt": "added"}

        tab.open(f"/repositories/{repo.name}/changes", ref="feature/more")
        commit(tab, "Add more")
        tab.follow("Compare")
        tab.page.get_by_text("more.txt").click()
        expect(tab.page.locator(".patch .added")).to_contain_text("two")
        tab.submit("Open a pull request", "Open pull request", {"Title": HTML, "Description": f"**Why** {HTML}"})
        assert (tab.text("h1"), tab.text(".prose")) == (HTML, f"Why {HTML}")
        pull = tab.page.url

        with logged_in(browser, Users(lake).user("Viewers")) as reader:
            reader.page.goto(pull)
            reader.submit("Merge", "Merge")
            assert "Insufficient permissions" in reader.text("[role=alert]")
            reader.follow("Objects")
            upload(reader, {"theirs.txt": b"no"}).click()
            expect(reader.page.get_by_role("alert")).to_contain_text("fs:WriteObject")
            assert reader.page.get_by_role("link", name="Admin").count() == 0
            reader.open("/admin/users", 403)
        assert {"more.txt", "theirs.txt"}.isdisjoint(repo.paths())

        tab.submit("Merge", "Merge")
        assert repo.results("/pulls")[0]["status"] == "merged"
        assert repo.read("main", "more.txt") == b"two\n"
        assert "more.txt" in tab.text(".changes")

        tab.page.get_by_label("Your account").click()
        tab.send(tab.button("Log out"))
        tab.page.goto(pull)
        tab.log_in(lake)
        assert tab.page.url == pull


def test_objects_come_and_go_under_exactly_their_names(tab, repo):
    odd, here = "a\nb +%20&#?/../c", f"/repositories/{repo.name}"
    repo.commit("main", {odd: b"1", odd.replace("\n", "\r\n"): b"2", "dir/1": b"3", "dir/2": b"4", "dir.txt": b"5"})
    tab.open(f"{here}/object", path=odd)
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("c", b"1")
    tab.submit("Delete", "Delete")
    tab.open(here)
    tab.submit("Delete dir/", "Delete")
    assert repo.uncommitted() == dict.fromkeys([odd, "dir/1", "dir/2"], "removed")

    button = upload(tab, {"dir.txt": b"new"})
    button.click()
    expect(tab.page.get_by_role("alert")).to_contain_text("Choose to replace it")
    tab.page.get_by_label("Replace objects").check()
    tab.send(button)
    tab.follow("Changes")
    tab.submit("Discard dir/2", "Discard")
    tab.page.get_by_label("Commit a").check()
    tab.page.get_by_label("Metadata").fill("no pair")
    commit(tab, "Only one\n\nof them")
    tab.page.get_by_label("Metadata").fill("job = a=b")
    commit(tab, "Only one\n\nof them")
    landed = repo.get_commit("main")
    assert (landed["message"], landed["metadata"]) == ("Only one\n\nof them", {"job": "a=b"})
    assert repo.uncommitted() == {"dir.txt": "changed", "dir/1": "removed"}
    tab.follow("Changes")
    tab.submit("Discard all", "Discard all")
    assert repo.uncommitted() == {}


def test_conflicts_merges_and_undoing_them(tab, repo):
    first, here = repo.commit("main", {"file": b"base"}), f"/repositories/{repo.name}"
    repo.branch("other")
    repo.commit("main", {"file": b"ours"})
    picked = repo.commit("other", {"extra": b"1"})
    repo.commit("other", {"file": b"theirs"})
    tab.open(f"{here}/compare")
    tab.page.get_by_label("Compare: main").click()
    tab.send(tab.page.locator(".picker[open]").get_by_role("link", name="other"))
    assert "Conflict" in tab.text(".changes")
    tab.submit("Merge", "Merge", {"Message": "Take theirs"})
    assert tab.text("dialog[open] [role=alert] li") == "file"
    tab.page.get_by_label("Where both changed").select_option("source-wins")
    tab.send(tab.button("Merge"))
    assert (repo.contents(), tab.text("h1")) == ({"extra": b"1", "file": b"theirs"}, "Take theirs")

    tab.submit("Revert", "Revert")
    assert repo.contents() == {"file": b"ours"}
    tab.open(f"{here}/commit", id=picked)
    tab.page.get_by_text("More").click()
    tab.submit("Cherry-pick", "Cherry-pick")
    assert repo.contents() == {"extra": b"1", "file": b"ours"}
    tab.open(f"{here}/commit", id=first)
    tab.submit("Roll back to here", "Roll back")
    assert repo.contents() == {"file": b"base"}
    assert tab.page.locator(".graph circle").count() == len(repo.log()) == 9


def test_refs_pull_requests_and_settings(lake, tab, repo):
    tab.open(f"/repositories/{repo.name}/tags")
    tab.submit("New tag", "Create tag", {"Name": "<b>&v1"})
    assert [tag["id"] for tag in repo.results("/tags")] == ["<b>&v1"]
    tab.submit("Delete <b>&v1", "Delete")
    repo.branch("other")
    tab.follow("Branches")
    tab.submit("New branch", "Create branch", {"Name": "other"})
    assert "already exists" in tab.text("dialog[open]")
    tab.button("Cancel").click()
    tab.submit("Delete other", "Delete")
    assert (repo.results("/tags"), len(repo.results("/branches"))) == ([], 1)
    tab.follow("Deleted")
    tab.send(tab.button("Restore"))

    tab.follow("Pull requests")
    tab.submit("New pull request", "Open pull request", {"Merge": "other", "Title": "First"})
    tab.submit("Edit", "Save", {"Title": "Second"})
    tab.send(tab.button("Close"))
    assert [(pull["title"], pull["status"]) for pull in repo.results("/pulls")] == [("Second", "closed")]
    tab.send(tab.button("Reopen"))
    assert repo.results("/pulls")[0]["status"] == "open"

    tab.follow("Settings")
    for pattern in ["main", "release/*"]:
        tab.submit("Add a rule", "Add the rule", {"Branch or pattern": pattern})
    tab.submit("Remove main", "Remove")
    assert repo.call("GET", "/settings/branch_protection") == [{"pattern": "release/*"}]
    tab.follow("Retention and garbage")
    tab.button("Set rules").click()
    tab.page.get_by_label("Branch", exact=True).first.fill("main")
    tab.send(tab.button("Save"))
    assert "must be a whole number" in tab.text("dialog[open]")
    tab.page.get_by_label("Days", exact=True).first.fill("90")
    tab.send(tab.button("Save"))
    rules = {"default_retention_days": 30, "branches": [{"branch_id": "main", "retention_days": 90}]}
    assert repo.call("GET", "/settings/gc_rules") == rules
    tab.submit("Collect now", "Collect")
    expect(tab.page.locator("#collections")).to_contain_text("Completed", timeout=60_000)
    tab.send(tab.button("Dry run"))
    assert [run["dry_run"] for run in repo.results("/gc/runs")] == [True, False]
    tab.submit("Remove the rules", "Remove")
    repo.call("GET", "/settings/gc_rules", 404)

    tab.follow("General")
    tab.submit("Delete", "Delete for good", {"Type its name to confirm": "another"})
    repo.call("GET", "")
    tab.page.get_by_label("Type its name").fill(repo.name)
    tab.send(tab.button("Delete for good"))
    repo.call("GET", "", 404)


def test_an_admin_gives_and_takes_access(lake, tab, repo):
    name, rest = lake.new_name(), lake.rest
    tab.follow("Admin")
    tab.follow("Policies")
    tab.submit("New policy", "Create policy", {"Name": name, "Statements": "[{"})
    assert "not JSON" in tab.text("dialog[open]")
    tab.page.get_by_label("Statements").fill('[{"effect": "allow", "action": ["ci:*"], "resource": "*"}]')
    tab.send(tab.button("Create policy"))
    tab.submit("Edit", "Save", {"Statements": '[{"effect": "deny", "action": ["ci:*"], "resource": "*"}]'})
    assert rest.call("GET", f"/auth/policies/{name}")["statement"][0]["effect"] == "deny"
    tab.follow("Groups")
    tab.submit("New group", "Create group", {"Name": name})
    tab.submit("Edit", "Save", {"Level": "Write", "Only in these repositories": f"{repo.name}, other"})
    acl = rest.call("GET", f"/auth/groups/{name}/acl")
    assert (acl["permission"], set(acl["repositories"])) == ("Write", {repo.name, "other"})
    tab.follow("Users")
    tab.submit("New user", "Create user", {"Name": name})
    tab.submit("Add", "Add", {"The group's name": name})
    tab.page.locator("[data-open=attach-policy]").click()
    tab.page.get_by_label("The policy's name").fill(name)
    tab.send(tab.button("Add"))
    tab.send(tab.button("Create a key"))
    key, secret = tab.page.locator("[role=status] code").all_inner_texts()
    Repository(lake.address, type(lake.keys)(key, secret), repo.name).upload("main", "file", b"1")
    tab.page.reload()
    assert (secret not in tab.text(), len(rest.results(f"/auth/users/{name}/credentials"))) == (True, 1)

    tab.submit(f"Delete {key}", "Delete")
    for links in ["groups", "policies"]:
        assert len(rest.results(f"/auth/users/{name}/{links}")) == 1
        tab.submit(f"Remove {name}", "Remove")
        assert rest.results(f"/auth/users/{name}/{links}") == []
    for kind, kinds in [("user", "users"), ("group", "groups"), ("policy", "policies")]:
        tab.open(f"/admin/{kind}", name=name)
        tab.submit("Delete", "Delete")
        rest.call("GET", f"/auth/{kinds}/{name}", 404)


def test_the_keyboard_alone_finds_a_ref_and_an_object_and_the_theme_is_kept(tab, repo):
    repo.branch("other")
    repo.commit("other", {"found": b"1", "missed": b"2"})
    tab.open(f"/repositories/{repo.name}")
    keyboard = tab.page.keyboard
    for key in ["Tab", "Enter", "Tab", "Enter"]:
        keyboard.press(key)
    expect(tab.page.get_by_label("Branch, tag or commit")).to_be_focused()
    keyboard.type("ot")
    expect(tab.page.locator("[data-choices] a")).to_have_text(["other"])
    keyboard.press("ArrowDown")
    with tab.page.expect_event("load"):
        keyboard.press("Enter")
    with tab.page.expect_event("load"):
        keyboard.type("/fo\n")
    assert tab.page.locator(".name").all_inner_texts() == ["found"]

    background = "getComputedStyle(document.body).backgroundColor"
    light = tab.page.evaluate(background)
    tab.button("Switch between light and dark").press("Enter")
    tab.follow("Commits")
    assert tab.page.evaluate(background) != light
