#!/usr/bin/env python3
"""A differ for a folder of CSV files that each start with a header. An entry is a file that has changed.

    pip install grpcio grpcio-tools
    varve serve --differs csv=examples/differs/csv_differ.py

It compiles the contract from this checkout at each start. One that you deploy would ship the generated code.
"""

import csv
import io
import os
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import grpc

sys.path.append(str(Path(__file__).resolve().parents[2] / "proto"))
pb, services = grpc.protos_and_services("varve/differ.proto")

T = TypeVar("T")
# It yields its questions to the gateway, and returns what it has learnt.
Asking = Generator[Any, None, T]


class Side:
    """The table at one of the two refs."""

    def __init__(self, side: int, answers: Iterator[Any]) -> None:
        self._side, self._answers = side, answers

    def files(self) -> Asking[dict[str, Any]]:
        found: dict[str, Any] = {}
        after = ""
        while True:
            yield pb.FromDiffer(list=pb.List(side=self._side, after=after))
            listing = next(self._answers).listing
            found |= {file.path: file for file in listing.files if file.path.endswith(".csv")}
            if not listing.more:
                return found
            after = listing.files[-1].path

    def rows(self, path: str) -> Asking[list[list[str]]]:
        """With the header, or none if there is no such file."""
        data = b""
        while True:
            yield pb.FromDiffer(read=pb.Read(side=self._side, path=path, offset=len(data)))
            content = next(self._answers).content
            data += content.data
            if len(data) >= content.size:
                return [row for row in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")) if row]

    def columns(self, files: dict[str, Any]) -> Asking[list[str]]:
        rows = (yield from self.rows(min(files))) if files else []
        return rows[0] if rows else []


def compare(start: Any, left: Side, right: Side) -> Asking[Any]:
    old, new = (yield from left.files()), (yield from right.files())
    if not old and not new:
        raise FileNotFoundError(f"neither ref has a CSV file under {start.table_path!r}")
    same = {path for path in old.keys() & new.keys() if old[path].checksum == new[path].checksum}
    changed = sorted((old.keys() | new.keys()) - same)
    kind = "CREATED" if not old else "DROPPED" if not new else "CHANGED" if changed else "UNCHANGED"
    diff = pb.TableDiff(type=kind, row_count_change=0)
    for number, path in enumerate(changed):
        added = len((yield from right.rows(path))[1:]) - len((yield from left.rows(path))[1:])
        diff.row_count_change += added
        if path > start.after and len(diff.entries) < start.amount:
            operation = "ADD" if path not in old else "REMOVE" if path not in new else "REPLACE"
            time_ms, metrics = new[path].modified_ms if path in new else 0, {"rows": str(added)}
            diff.entries.add(id=path, version=number, time_ms=time_ms, operation=operation, metrics=metrics)
            diff.more = path != changed[-1]
    before, after = (yield from left.columns(old)), (yield from right.columns(new))
    diff.schema_changes.extend(pb.SchemaChange(kind="REMOVED", column=name) for name in before if name not in after)
    diff.schema_changes.extend(pb.SchemaChange(kind="ADDED", column=name) for name in after if name not in before)
    return diff


class Differ:
    def Diff(self, messages: Iterator[Any], context: Any) -> Iterator[Any]:
        try:
            diff = yield from compare(next(messages).start, Side(pb.LEFT, messages), Side(pb.RIGHT, messages))
            yield pb.FromDiffer(diff=diff)
        except FileNotFoundError as error:
            context.abort(grpc.StatusCode.NOT_FOUND, str(error))
        except (UnicodeDecodeError, csv.Error) as error:
            context.abort(grpc.StatusCode.DATA_LOSS, f"a file is not CSV in UTF-8: {error}")


def serve(differ: object) -> None:
    server = grpc.server(ThreadPoolExecutor(1))
    services.add_DifferServicer_to_server(differ, server)
    server.add_insecure_port(f"unix:{os.environ['VARVE_DIFFER_SOCKET']}")
    server.start()
    # This ends only if the gateway dies.
    sys.stdin.read()
    server.stop(0)


if __name__ == "__main__":
    serve(Differ())
