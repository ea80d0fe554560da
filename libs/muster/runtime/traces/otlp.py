"""Hands spans to OpenTelemetry's OTLP exporter, which batches and sends them from a thread of its own."""

import os
import socket
from threading import Thread

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from muster.runtime.settings import SettingsError
from muster.runtime.traces.context import Context
from muster.runtime.traces.spans import Span

FLUSH_SECONDS = 3
LONGEST_TEXT = 500

_SCOPE = InstrumentationScope("muster")


class Exporter:
    def __init__(self, service: str, protocol: str) -> None:
        own = Resource({"service.name": f"muster-{service}", "service.instance.id": socket.gethostname()})
        self._resource = Resource.create().merge(own).merge(OTELResourceDetector().detect())
        self._kind = SpanKind.SERVER if service == "api" else SpanKind.INTERNAL
        os.environ.setdefault("OTEL_BSP_MAX_QUEUE_SIZE", "16384")  # A sweep is thousands of spans within a second.
        try:
            self._batches = BatchSpanProcessor(_exporter(protocol))
        except Exception as error:
            raise SettingsError(f"OTEL_BSP_* or OTEL_EXPORTER_OTLP_*: {error}") from None

    def send(self, span: Span) -> None:
        """Never blocks. While the queue is full, the oldest spans are dropped."""
        attributes = {
            f"muster.{name}": value[:LONGEST_TEXT] if isinstance(value, str) else value
            for name, value in span.attributes.items()
            if value or isinstance(value, int)
        }
        # A tracer would choose the ids itself, and sample again what has been decided.
        finished = ReadableSpan(
            span.name,
            _converted(span.context),
            span.parent and _converted(span.parent),
            self._resource,
            attributes,
            kind=self._kind,
            status=Status(StatusCode.ERROR, span.error[:LONGEST_TEXT]) if span.error else Status(),
            start_time=span.began_ns,
            end_time=span.ended_ns,
            instrumentation_scope=_SCOPE,
        )
        self._batches.on_end(finished)

    def close(self) -> None:
        """The SDK would wait half a minute for a silent collector, which is all of a pod's grace period."""
        flushing = Thread(target=self._batches.shutdown, daemon=True)
        flushing.start()
        flushing.join(FLUSH_SECONDS)


def _exporter(protocol: str) -> SpanExporter:
    if protocol == "grpc":
        # The scheduler's forks never use gRPC, whose fork handlers would stop its threads and wait for them.
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

    return http.OTLPSpanExporter()


def _converted(context: Context) -> SpanContext:
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int(context.trace_id, 16), int(context.span_id, 16), is_remote=False, trace_flags=sampled)
