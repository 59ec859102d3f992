"""Writers that race for the catalog, through every gateway, while its branch is being committed."""

from functools import partial

from pyiceberg.exceptions import CommitFailedException

from harness.catalog import SCHEMA, Warehouse, identifier, setting, table_route
from harness.iceberg import create, ids, load, rows
from harness.racing import at_once, meanwhile

WRITERS = 4


def views(lake, repo):
    return [repo.through(lake.gateways[number % len(lake.gateways)]) for number in range(WRITERS)]


def test_racing_appends_lose_nothing(lake, repo):
    def write(writer, table):
        for id in range(1 + 2 * writer, 3 + 2 * writer):
            while True:
                try:
                    table.append(rows(id))
                    break
                except CommitFailedException:
                    table.refresh()

    create(repo, "sales.orders", 0)
    # All have read the same snapshot, so all but one lose the first race.
    tables = [load(view, "sales.orders") for view in views(lake, repo)]
    with meanwhile(lambda: repo.commit("main", allow_empty=True)):
        at_once(partial(write, *writer) for writer in enumerate(tables))
    assert ids(repo, "sales.orders", "main@") == list(range(1 + 2 * WRITERS))
    assert len(load(repo, "sales.orders").history()) == 1 + 2 * WRITERS


def test_of_those_who_require_the_same_thing_one_wins(lake, repo):
    Warehouse(repo).namespace("n")
    warehouses = [Warehouse(view) for view in views(lake, repo)]

    def statuses(route, body):
        return sorted(at_once(lambda one=one: one.send("POST", route, json=body).status for one in warehouses))

    wider = {"type": "struct", "fields": [*SCHEMA["fields"], {"id": 2, "name": "b", "type": "int", "required": False}]}
    evolution = {
        "requirements": [{"type": "assert-current-schema-id", "current-schema-id": 0}],
        "updates": [{"action": "add-schema", "schema": wider}, {"action": "set-current-schema", "schema-id": -1}],
    }
    for name in map(str, range(5)):
        assert statuses("/namespaces/n/tables", {"name": name, "schema": SCHEMA}) == [200] + [409] * (WRITERS - 1)
        assert statuses(table_route(f"n.{name}"), evolution) == [200] + [409] * (WRITERS - 1)


def test_no_commit_has_half_a_transaction_and_none_is_lost(lake, repo):
    def write(writer, warehouse):
        for number in range(8):
            update = setting(**{f"{writer}-{number}": ""})
            changes = [{"identifier": identifier(name), "requirements": [], "updates": [update]} for name in names]
            while (
                status := warehouse.send("POST", "/transactions/commit", json={"table-changes": changes}).status
            ) != 204:
                assert status == 409

    names, main = ["n.a", "n.b"], Warehouse(repo).namespace("n")
    for name in names:
        main.create(name)
    with meanwhile(lambda: repo.commit("main", allow_empty=True)) as commits:
        at_once(partial(write, writer, Warehouse(view)) for writer, view in enumerate(views(lake, repo)))
    for commit in commits:
        first, second = map(Warehouse(repo, commit).properties, names)
        assert first == second
    assert len(first) == 8 * WRITERS
