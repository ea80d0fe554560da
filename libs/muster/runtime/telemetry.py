"""One JSON object per log line, libraries' included, and the tracer that carries spans through the bus."""

import logging

import structlog
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from structlog.typing import EventDict, Processor


def configure(service: str, level: str) -> None:
    def add_origin(_logger: object, _method: str, event: EventDict) -> EventDict:
        event["service"] = service
        if (span := trace.get_current_span().get_span_context()).is_valid:
            event["trace_id"] = trace.format_trace_id(span.trace_id)
        return event

    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        add_origin,
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[libraries], level=logging.WARNING)
    logging.captureWarnings(True)
    trace.set_tracer_provider(TracerProvider(resource=Resource({"service.name": f"muster-{service}"})))
