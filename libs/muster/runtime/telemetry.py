"""One JSON object per log line, libraries' included, and the tracer that carries spans through the bus."""

import logging
import time

import structlog
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, ParentBased, Sampler, SamplingResult
from structlog.typing import EventDict, Processor

TRACES_PER_SECOND = 5


class FirstFew(Sampler):
    """Traces everything in a quiet cluster and little in a busy one, where spans would take a tenth of the time."""

    def __init__(self) -> None:
        self._second = self._begun = 0

    def should_sample(self, *_: object, **__: object) -> SamplingResult:
        second = int(time.monotonic())
        self._second, self._begun = second, self._begun + 1 if second == self._second else 1
        return SamplingResult(Decision.RECORD_AND_SAMPLE if self._begun <= TRACES_PER_SECOND else Decision.DROP)

    def get_description(self) -> str:
        return f"the first {TRACES_PER_SECOND} traces of each second"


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
    trace.set_tracer_provider(TracerProvider(ParentBased(FirstFew()), Resource({"service.name": f"muster-{service}"})))
