"""Many objects in little time: the migration routes take a thousand at once, and need no bytes."""

from collections.abc import Iterable

from harness.repository import Repository

PAGE = 1000


def branch_with(repo: Repository, branch: str, paths: Iterable[str]) -> None:
    """Makes a branch from `main`, with an uncommitted object at each path. They can be listed, and not read."""
    ordered, page = sorted(paths), dict[str, object](base=repo.head())
    gone = {"checksum": branch, "size_bytes": 1, "mtime": 1, "bytes": "gone"}
    for start in range(0, len(ordered), PAGE):
        some = ordered[start : start + PAGE]
        page["changes"] = [{"path": path, "object": gone} for path in some]
        if some[-1] == ordered[-1]:
            page["branch"] = {}
        repo.call("POST", f"/migration/branches/{branch}", 204, json=page)
        page["after"] = some[-1]
