"""A lake with something on every page of the web UI. Its data is made up."""

import datetime
import io
import json
import random
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from harness import hooks, iceberg
from harness.analytics import storage_options
from harness.lake import Lake
from harness.polling import wait_for
from harness.users import deny

# A page's path below /ui, and its query.
Address = tuple[str, dict[str, str]]

ZONES = (
    "zone;borough;base fare\r\nHarbour;Centre;3,50\r\nAirport;East;12,00\r\n"
    "Old Town;Centre;3,50\r\nHills;North;5,25\r\n"
)
CHART = """<svg xmlns="http://www.w3.org/2000/svg" width="360" height="160">
<path fill="#14a39a" d="M20 150V90h50v60M100 150V50h50v100M180 150V70h50v80M260 150V20h50v130"/></svg>"""
GATE = (
    'print("checking " .. action.source_ref); assert(action.commit.message ~= "Drop the zones", "zones.csv is needed")'
)


def trips(count: int, seed: int) -> pa.Table:
    chance, start = random.Random(seed), datetime.datetime(2026, 11, 1, tzinfo=datetime.UTC)
    columns = {
        "trip": range(seed * 10_000, seed * 10_000 + count),
        "started": [start + datetime.timedelta(seconds=chance.randrange(2_000_000)) for _ in range(count)],
        "zone": [chance.choice(["Harbour", "Airport", "Old Town", None]) for _ in range(count)],
        "km": [round(chance.uniform(0.5, 30), 1) for _ in range(count)],
        "fare": [round(chance.uniform(4, 60), 2) for _ in range(count)],
    }
    return pa.table(columns)


def parquet(table: pa.Table) -> bytes:
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


class Showcase:
    """`mark` is put in every name and text that can hold it."""

    def __init__(self, lake: Lake, mark: str = "") -> None:
        self.mark, self._lake = mark, lake
        self.repo = repo = lake.new_repository("city-rides")
        lake.new_repository("lake-sediments", sample_data=True)
        self._make_history()
        self._make_reviews()
        self._make_identities()
        repo.protect("main", "release/*")
        rules = {"default_retention_days": 14, "branches": [{"branch_id": "main", "retention_days": 90}]}
        repo.call("PUT", "/settings/gc_rules", 204, json=rules)
        run = repo.call("POST", "/gc/runs", 202, json={"dry_run": True})["id"]
        wait_for("the dry run", lambda: repo.call("GET", f"/gc/runs/{run}")["status"] == "completed")
        lake.new_repository("new-project")

    def _write_trips(self, ref: str, table: pa.Table) -> None:
        options = storage_options(self._lake.address, self._lake.keys)
        url = f"s3://{self.repo.name}/{ref}/warehouse/trips"
        write_deltalake(url, table, storage_options=options, mode="append", schema_mode="merge")

    def _make_history(self) -> None:
        repo, mark = self.repo, self.mark
        readme = "# City rides\n\nEvery trip since November, from `raw/` to the *warehouse*. "
        readme += f"See [the zones](zones.csv). {mark}\n"
        settings = json.dumps({"currency": f"EUR{mark}", "vat": 0.2, "night": {"from": 22, "to": 6}, "surge": None})
        files = {"README.md": readme, "zones.csv": ZONES + mark, "settings.json": settings, "charts/fares.svg": CHART}
        files |= {f"jobs{mark}/load.sql": f"-- Nightly{mark}\nINSERT INTO trips\nSELECT * FROM 'raw/*.parquet';\n"}
        repo.commit("main", {path: text.encode() for path, text in files.items()}, message=f"Describe the data{mark}")
        raw: hooks.Files = {f"raw/2026-11-0{day}.parquet": parquet(trips(2000, day)) for day in range(1, 6)}
        repo.commit("main", raw, message="Load the first week", metadata={f"job{mark}": f"nightly{mark}"})
        repo.branch("warehouse")
        self._write_trips("warehouse", trips(5000, 1))
        repo.commit("warehouse", message="Build the trips table")
        iceberg.create(repo, "fleet.drivers", 1, 2, 3, ref="warehouse")
        repo.commit("warehouse", message="Register the drivers")
        gate = hooks.action("pre-commit", hooks.lua(f"print({json.dumps(mark)}); {GATE}", "zones"), name="quality")
        repo.commit("main", gate, message="Check every commit")
        repo.merge("warehouse", "main")
        repo.call("DELETE", "/branches/warehouse", 204)
        repo.tag("v1.0")

    def _make_reviews(self) -> None:
        repo, mark = self.repo, self.mark
        for name in ["feature/tips", "airport-fares", "scratch"]:
            repo.branch(name)
        self._write_trips("feature/tips", trips(1250, 2).append_column("tip", pa.array([1.5] * 1250)))
        iceberg.load(repo, "fleet.drivers", "feature/tips").append(iceberg.rows(4, 5))
        zones = ZONES.replace("12,00", "14,00") + "Marina;West;4,00\r\n" + mark
        message = f"Record tips{mark}\n\nCard payments have them since December.{mark}"
        self.commit = repo.commit("feature/tips", {"zones.csv": zones.encode()}, message=message)
        repo.commit("airport-fares", {"zones.csv": ZONES.replace("12,00", "15,00").encode()}, message="Raise a fare")
        pull = {"source_branch": "feature/tips", "destination_branch": "main", "title": f"Add tips to the trips{mark}"}
        description = f"Adds a `tip` column, and **1,250** December trips.\n\n- [x] Checked against the ledger {mark}"
        self.pull = repo.call("POST", "/pulls", 201, json=pull | {"description": description})["id"]
        changes: hooks.Files = {"zones.csv": None, f"notes{mark}.txt": b"To do\n", "settings.json": b'{"vat": 0.21}\n'}
        hooks.refused_commit(repo, "scratch", changes, message="Drop the zones")
        self.run = hooks.runs(repo, branch="scratch")[0]["run_id"]

    def _make_identities(self) -> None:
        rest, description = self._lake.rest, f"They query the warehouse{self.mark}"
        rest.call("POST", "/auth/groups", 201, json={"id": "analysts", "description": description})
        rest.call("POST", "/auth/groups/analysts/acl", 201, json={"permission": "Read", "repositories": ["city-rides"]})
        statement = deny("fs:ReadObject", f"arn:lakefs:fs:::repository/city-rides/object/raw/{self.mark}*", "Admins")
        rest.call("POST", "/auth/policies", 201, json={"id": "no-raw-data", "statement": [statement]})
        rest.call("PUT", "/auth/groups/analysts/policies/no-raw-data", 201)
        for user in ["dashboards", "nightly-job"]:
            rest.call("POST", "/auth/users", 201, json={"id": user})
            rest.call("POST", f"/auth/users/{quote(user)}/credentials", 201)
            rest.call("PUT", f"/auth/groups/analysts/members/{user}", 201)

    def pages(self) -> dict[str, Address]:
        """By a name for a picture of each."""
        mark, table, tips = self.mark, "_varve_tables/fleet/drivers.table", "feature/tips"
        of_repository: dict[str, Address] = {
            "objects": ("objects", {}),
            "objects-changed": ("objects", {"ref": "scratch"}),
            "objects-search": ("objects", {"search": f"jobs{mark}/lo"}),
            "object-parquet": ("object", {"path": "raw/2026-11-01.parquet"}),
            "object-schema": ("object", {"path": "raw/2026-11-01.parquet", "schema": "1"}),
            "object-csv": ("object", {"path": "zones.csv"}),
            "object-json": ("object", {"path": "settings.json"}),
            "object-text": ("object", {"path": f"jobs{mark}/load.sql"}),
            "object-markdown": ("object", {"path": "README.md"}),
            "object-image": ("object", {"path": "charts/fares.svg"}),
            "changes": ("changes", {"ref": "scratch"}),
            "commits": ("commits", {"ref": tips}),
            "commits-of-a-path": ("commits", {"ref": tips, "path": "zones.csv"}),
            "commit": ("commit", {"id": self.commit, "ref": tips}),
            "compare": ("compare", {"ref": tips}),
            "compare-conflict": ("compare", {"ref": "airport-fares", "base": tips}),
            "diff": ("diff", {"left": "main", "right": tips, "path": "zones.csv"}),
            "branches": ("branches", {}),
            "branches-deleted": ("branches", {"deleted": "1"}),
            "reflog": ("reflog", {}),
            "tags": ("tags", {}),
            "pulls": ("pulls", {}),
            "pull": ("pull", {"id": self.pull}),
            "tables": ("tables", {"ref": tips}),
            "table": ("table", {"ref": tips, "path": table}),
            "table-diff": ("table-diff", {"right": tips, "table": "warehouse/trips"}),
            "runs": ("runs", {}),
            "run": ("run", {"id": self.run}),
            "settings": ("settings", {}),
            "retention": ("retention", {}),
        }
        empty = ["objects", "changes", "compare", "tags", "pulls", "tables", "runs", "retention"]
        names = {"user": "dashboards", "group": "analysts", "policy": "no-raw-data"}
        return (
            {"repositories": ("", {}), "account": ("/account", {})}
            | {name: (f"/repositories/city-rides/{page}", query) for name, (page, query) in of_repository.items()}
            | {f"empty-{page}": (f"/repositories/new-project/{page}", {}) for page in empty}
            | {page: (f"/admin/{page}", {}) for page in ["users", "groups", "policies", "audit", "cluster"]}
            | {page: (f"/admin/{page}", {"name": name}) for page, name in names.items()}
        )
