"""Records `submit`, and has the workload carry its context to the pod-grouper in an annotation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from muster.api.history.lookup import Workload
from muster.api.web import Call
from muster.api.web.errors import problem_of
from muster.infra.bus import continue_trace, current_trace
from muster.infra.traces import Context, begin, is_on, record_first
from muster.proto.labels import TRACEPARENT


@contextmanager
def traced_submission(call: Call, project: str, *, dry_run: bool) -> Iterator[None]:
    if dry_run or not is_on():
        yield
        return
    caller = Context.parse(call.http.headers.get("traceparent", "")[:200])
    context, began_ns, failure = begin(caller), time.time_ns(), ""
    try:
        # Even if it is not sampled, or the pod-grouper would decide anew.
        with continue_trace({"traceparent": context.traceparent}):
            yield
    except BaseException as error:
        problem = problem_of(error) if isinstance(error, Exception) else None
        failure = problem.message if problem else type(error).__name__
        raise
    finally:
        about = {"workload": call.body.name, "project": project, "outcome": "refused" if failure else "created"}
        if isinstance(made := call.about, Workload):
            about |= {"workload": made.name, "workload.uid": made.id, "namespace": made.namespace}
        record_first(context, caller, began_ns, time.time_ns(), about, failure)


def trace_annotations() -> dict[str, str]:
    return {TRACEPARENT: trace["traceparent"]} if (trace := current_trace()) else {}
