"""An OpenTelemetry collector, as far as receiving traces over OTLP's HTTP and gRPC goes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.proto.trace.v1 import trace_pb2

from harness.http_server import LoopbackServer, QuietHandler
from harness.ports import free_address

# Without this a process sends its spans every 5 s.
PROMPT_EXPORT_ENV = {"OTEL_BSP_SCHEDULE_DELAY": "50"}


@dataclass(frozen=True)
class Span:
    resource: dict[str, Any]
    trace: str
    id: str
    parent: str
    name: str
    kind: str
    attributes: dict[str, Any]
    has_failed: bool
    events: list[str]

    @property
    def service(self) -> str:
        return str(self.resource["service.name"])


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector:
    """Listens for the length of a `with` block, and may do so again."""

    def __init__(self) -> None:
        self.urls = {"http": f"http://{free_address()}", "grpc": f"http://{free_address()}"}
        self.spans: list[Span] = []
        self.authorizations: set[str | None] = set()

    def __enter__(self) -> "Collector":
        collector = self

        class Http(QuietHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                is_traces = (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
                if is_traces:
                    export = trace_service_pb2.ExportTraceServiceRequest.FromString(body)
                    collector._receive(export, self.headers["Authorization"])
                self.send_response(200 if is_traces else 404)
                self.send_header("Content-Length", "0")
                self.end_headers()

        class Grpc(trace_service_pb2_grpc.TraceServiceServicer):
            def Export(self, request: Any, context: Any) -> Any:
                collector._receive(request, dict(context.invocation_metadata()).get("authorization"))
                return trace_service_pb2.ExportTraceServiceResponse()

        self._http = LoopbackServer(Http, int(self.urls["http"].rsplit(":", 1)[1]))
        self._http.start()
        self._grpc = grpc.server(ThreadPoolExecutor(4))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Grpc(), self._grpc)  # type: ignore[no-untyped-call]
        self._grpc.add_insecure_port(self.urls["grpc"].removeprefix("http://"))
        self._grpc.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.stop()
        self._grpc.stop(None).wait()

    def trace(self, id: str) -> list[Span]:
        return [span for span in self.spans if span.trace == id]

    def paths(self, id: str) -> set[tuple[str, ...]]:
        """For each span of a trace, `service: name` of it and of those above it that have arrived, from the top."""
        spans = {span.id: span for span in self.trace(id)}

        def path(span: Span | None) -> tuple[str, ...]:
            return (*path(spans.get(span.parent)), f"{span.service}: {span.name}") if span else ()

        return {path(span) for span in spans.values()}

    def _receive(self, export: Any, authorization: str | None) -> None:
        self.authorizations.add(authorization)
        self.spans += [
            Span(
                _attributes(of_process.resource.attributes),
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.name,
                trace_pb2.Span.SpanKind.Name(span.kind),
                _attributes(span.attributes),
                span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
                [event.name for event in span.events],
            )
            for of_process in export.resource_spans
            for of_scope in of_process.scope_spans
            for span in of_scope.spans
        ]
