from types import SimpleNamespace

from opentelemetry.sdk.trace import TracerProvider

from muster.bus import current_trace
from muster.runtime import telemetry


def test_only_the_first_traces_of_each_second_travel_on_the_bus(monkeypatch):
    tracer = TracerProvider(telemetry.FirstFew()).get_tracer("test")

    def travels(now):
        monkeypatch.setattr(telemetry, "time", SimpleNamespace(monotonic=lambda: now))
        with tracer.start_as_current_span("group"):
            return current_trace() is not None

    assert [travels(100.1 + n / 10) for n in range(7)] == [True] * 5 + [False] * 2
    assert travels(101)
