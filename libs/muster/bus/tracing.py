"""OpenTelemetry context in message headers. Outside a trace, each function is a single look-up."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import context
from opentelemetry import trace as otel
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Trace = dict[str, str] | None
"""W3C trace headers, if there is a trace."""

_propagator = TraceContextTextMapPropagator()
_tracer = otel.get_tracer("muster")
_untraced = nullcontext()


def current_trace() -> Trace:
    if not otel.get_current_span().get_span_context().trace_flags.sampled:
        return None
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers


def continue_trace(name: str, trace: Trace) -> AbstractContextManager[None]:
    """A span called `name` within the trace, or nothing if there is none."""
    return _span(name, trace) if trace and "traceparent" in trace else _untraced


@contextmanager
def _span(name: str, trace: dict[str, str]) -> Iterator[None]:
    token = context.attach(_propagator.extract(trace))
    try:
        with _tracer.start_as_current_span(name, kind=otel.SpanKind.CONSUMER):
            yield
    finally:
        context.detach(token)
