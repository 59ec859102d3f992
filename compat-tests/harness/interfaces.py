"""The names that other people's programs rely on, one to a line, as this build has them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from harness.lake import Lake
from harness.operator import Operator

ROOT = Path(__file__).parents[2]


def _commands(shell: Operator, *words: str) -> Iterator[str]:
    text, name = shell.text(*words, "--help"), ":".join(["varve", *words])
    flags = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)", text, re.MULTILINE)
    yield " ".join(["command", name, *sorted(flag for pair in flags for flag in pair if flag)])
    for section in re.findall(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE):
        for word in set(re.findall(r"^  (\S+)", section, re.MULTILINE)) - {"help"}:
            yield from _commands(shell, *words, word)


def _values(values: dict[str, Any], above: str = "") -> Iterator[str]:
    for name, value in values.items():
        yield f"value {above}{name}"
        if isinstance(value, dict):
            yield from _values(value, f"{above}{name}.")


def _routes(document: Any) -> Iterator[str]:
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            names = sorted(it["name"] for it in operation.get("parameters", []) if it["in"] != "path")
            yield " ".join(["route", f"{method.upper()}:{path}", *names])
    for name, schema in document["components"]["schemas"].items():
        yield " ".join(["schema", name, *sorted([*schema.get("properties", {}), *map(str, schema.get("enum", []))])])


def _types(scope: str, messages: Any, enums: Any) -> Iterator[str]:
    def field(it: Any) -> str:
        kind = it.type_name or FieldDescriptorProto.Type.Name(it.type).removeprefix("TYPE_").lower()
        return f"{it.name}={it.number}:{kind}{'[]' if it.label == it.LABEL_REPEATED else ''}"

    for enum in enums:
        yield " ".join([f"enum {scope}.{enum.name}", *(f"{it.name}={it.number}" for it in enum.value)])
    for message in messages:
        yield " ".join([f"message {scope}.{message.name}", *map(field, message.field)])
        yield from _types(f"{scope}.{message.name}", message.nested_type, message.enum_type)


def _protobuf(scratch: Path) -> Iterator[str]:
    files = map(str, sorted((ROOT / "proto").rglob("*.proto")))
    assert protoc.main(["protoc", f"-I{ROOT / 'proto'}", f"-o{scratch / 'descriptors'}", *files]) == 0
    for file in FileDescriptorSet.FromString((scratch / "descriptors").read_bytes()).file:
        yield from _types(file.package, file.message_type, file.enum_type)
        for service in file.service:
            calls = (f"{it.name}({it.input_type}):{it.output_type}" for it in service.method)
            yield " ".join([f"service {file.package}.{service.name}", *calls])


def current(lake: Lake, shell: Operator, scratch: Path) -> list[str]:
    """Each line is a kind, a name, and then the members of that."""
    values = yaml.safe_load((ROOT / "deploy/helm/values.yaml").read_text())
    routes = _routes(lake.rest.call("GET", "/openapi.json"))
    return sorted([*_commands(shell), *_values(values), *routes, *_protobuf(scratch)])


def members(lines: list[str]) -> set[str]:
    split = map(str.split, lines)
    return {f"{kind} {name} {member}".strip() for kind, name, *rest in split for member in ["", *rest]}
