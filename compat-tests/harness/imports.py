"""Starting an import, and following it."""

from typing import Any

from harness.polling import wait_for
from harness.repository import Repository

Source = dict[str, str]


def prefix(url: str, destination: str = "") -> Source:
    return {"type": "common_prefix", "path": url, "destination": destination}


def single(url: str, destination: str) -> Source:
    return {"type": "object", "path": url, "destination": destination}


def import_request(*sources: Source, **fields: object) -> dict[str, object]:
    return {"paths": sources, "commit": {"message": "Import"}} | fields


def _is_over(status: Any) -> bool:
    return bool(status["completed"]) or "error" in status


class Import:
    """Starts when it is made."""

    def __init__(self, repo: Repository, *sources: Source, branch: str = "main", **fields: object) -> None:
        self.repo = repo
        self._route = f"/branches/{branch}/import"
        self.id = repo.call("POST", self._route, 202, json=import_request(*sources, **fields))["id"]

    def status(self) -> Any:
        return self.repo.call("GET", self._route, id=self.id)

    def cancel(self, status: int = 204) -> None:
        self.repo.call("DELETE", self._route, status, id=self.id)

    def completed(self) -> Any:
        """Waits for its end, requires success, and returns the status."""
        status = self._ended()
        assert "error" not in status, status
        return status

    def error(self) -> str:
        """Waits for its end, requires failure, and returns the message."""
        status = self._ended()
        assert not status["completed"], status
        return str(status["error"]["message"])

    def _ended(self) -> Any:
        """The deadline is for each sign of progress, so an import may be of any size."""
        status = self.status()

        def newer() -> Any:
            now = self.status()
            return now if _is_over(now) or now["ingested_objects"] > status["ingested_objects"] else None

        while not _is_over(status):
            status = wait_for("the import to advance", newer)
        return status
