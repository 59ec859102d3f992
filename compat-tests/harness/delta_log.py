"""Delta logs that are written line by line, for what delta-rs will not write."""

import json
from typing import Any

Action = dict[str, Any]


def column(name: str, type: object = "long", nullable: bool = True, stored_as: str | None = None) -> Action:
    metadata = {"delta.columnMapping.physicalName": stored_as} if stored_as else {}
    return {"name": name, "type": type, "nullable": nullable, "metadata": metadata}


def struct(*columns: Action) -> Action:
    return {"type": "struct", "fields": columns}


def metadata(*columns: Action, id: str = "table", partitioned_by: list[str] | None = None) -> Action:
    schema = json.dumps(struct(*columns))
    return {"metaData": {"id": id, "schemaString": schema, "partitionColumns": partitioned_by or []}}


def creation(*columns: Action, id: str = "table", reader: int = 1) -> list[Action]:
    return [{"protocol": {"minReaderVersion": reader, "minWriterVersion": 2}}, metadata(*columns, id=id)]


def _file(path: str, deleted: int) -> Action:
    vector = {"storageType": "i", "pathOrInlineDv": f"of-{deleted}", "sizeInBytes": 1, "cardinality": deleted}
    return {"path": path, "dataChange": True} | ({"deletionVector": vector} if deleted else {})


def add(path: str, rows: int | None, deleted: int = 0) -> Action:
    """`deleted` of its rows are in a deletion vector."""
    return {"add": _file(path, deleted) | ({} if rows is None else {"stats": json.dumps({"numRecords": rows})})}


def remove(path: str, deleted: int = 0) -> Action:
    return {"remove": _file(path, deleted)}


def lines(actions: list[Action]) -> bytes:
    return "".join(json.dumps(action) + "\n" for action in actions).encode()


def log_path(folder: str, version: int, ending: str = "json") -> str:
    return f"{folder}_delta_log/{version:020}.{ending}"


def log(folder: str, *commits: list[Action], first: int = 0) -> dict[str, bytes | None]:
    """The files, ready to be committed."""
    return {log_path(folder, version): lines(actions) for version, actions in enumerate(commits, first)}
