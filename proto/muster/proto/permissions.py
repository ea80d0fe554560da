"""What each NATS user may do, derived from who writes and reads what. `make generate` writes the chart's copy."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from muster.proto import dry_runs, events, subjects
from muster.proto.subjects import Broadcast, Log, View, WorkQueue, replies

INBOXES = "_MUSTER"
"""Not `_INBOX`, which is left to subscribers, so that their clients work as they come and see no service's replies."""
CREATES_NO_STREAMS = "node-agent"
"""NATS does not check what a new stream captures or republishes, and this service runs beside users' code."""


class RequestReply(NamedTuple):
    subject: str
    writer: str


class Events(NamedTuple):
    stream: str
    subject: str
    writer: str


EVENTS = Events(events.STREAM, f"{events.SUBJECT_PREFIX}>", "workload-controller")
Channel = View[Any] | WorkQueue[Any] | Log[Any] | Broadcast[Any] | RequestReply | Events

READERS: dict[Channel, tuple[str, ...]] = {
    subjects.GANGS: ("queue-manager",),
    subjects.ADMITTED_GANGS: ("scheduler",),
    subjects.POOLS: ("scheduler", "queue-manager", "workload-controller"),
    subjects.PLANS: ("binder",),
    subjects.REJECTIONS: ("scheduler",),
    RequestReply(dry_runs.SUBJECT, "api"): ("scheduler",),
    subjects.GANG_REPORTS: ("workload-controller", "metrics-exporter", "api", "recorder"),
    subjects.POOL_REPORTS: ("workload-controller", "metrics-exporter", "api", "recorder"),
    subjects.GPU_REPORTS: ("scheduler", "workload-controller", "metrics-exporter", "api", "recorder"),
    subjects.WORKLOADS: ("workload-controller", "metrics-exporter", "api", "recorder"),
    subjects.WORKLOAD_CHANGES: ("recorder",),
    EVENTS: ("workload-controller", "metrics-exporter", "api", "notifier"),
}
"""Each channel names its own writer."""


def user_of(service: str) -> str:
    """The recorder signs in as `api`, so that no NATS server or Secret of passwords needs a new user for it.

    A user of its own would protect nothing: the two have the same rights in PostgreSQL, where the log ends up.
    """
    return "api" if service == "recorder" else service


def users() -> dict[str, dict[str, list[str]]]:
    """The `permissions` of each service's user, and of the user `events`."""
    publish: dict[str, set[str]] = defaultdict(set)
    subscribe: dict[str, set[str]] = defaultdict(set)
    for channel, readers in READERS.items():
        publish[channel.writer].update(_to_write(channel))
        for reader in map(user_of, readers):
            publish[reader].update(_to_read(channel))
            if isinstance(channel, Broadcast | RequestReply):
                subscribe[reader].add(channel.subject)
    # To put limits on a bucket that was made without them, and to replace it if it is stuck.
    publish["scheduler"].update(_stream_calls(subjects.GPU_REPORTS.stream, "UPDATE", "DELETE"))
    return {
        name: {"publish": sorted(publish[name]), "subscribe": [f"{INBOXES}.{name}.>", *sorted(subscribe[name])]}
        for name in sorted(publish)
    } | {"events": events.READER_PERMISSIONS}


def _to_write(channel: Channel) -> list[str]:
    if isinstance(channel, Broadcast | RequestReply):
        return [channel.subject]
    subject = f"$KV.{channel.bucket}.*" if isinstance(channel, View) else channel.subject
    calls = ["INFO"]
    if channel.writer != CREATES_NO_STREAMS:
        calls += ["CREATE"]
        if isinstance(channel, View | WorkQueue):  # To clear out an earlier leader's messages, or a stuck stream.
            calls += ["PURGE", "DELETE"]
        if isinstance(channel, Events):  # To learn where an earlier leader stopped.
            calls += ["MSG.GET"]
    return [subject, *_stream_calls(channel.stream, *calls)]


def _to_read(channel: Channel) -> list[str]:
    if isinstance(channel, Broadcast):
        return []
    if isinstance(channel, RequestReply):
        return [f"{INBOXES}.{channel.writer}.>"]
    stream = channel.stream
    ensure = _stream_calls(stream, "INFO", "CREATE")
    flow_control = replies("FC", stream)
    durable = [f"$JS.API.CONSUMER.DURABLE.CREATE.{stream}.*", *replies("ACK", stream)]
    if isinstance(channel, WorkQueue):
        return [*ensure, *durable, *flow_control, f"$JS.API.CONSUMER.DELETE.{stream}.*"]
    if isinstance(channel, Log):
        return [*ensure, *durable, f"$JS.API.CONSUMER.MSG.NEXT.{stream}.*"]
    return [*ensure, f"$JS.API.CONSUMER.CREATE.{stream}", *flow_control]


def _stream_calls(stream: str, *calls: str) -> list[str]:
    return [f"$JS.API.STREAM.{call}.{stream}" for call in calls]


if __name__ == "__main__":
    print(json.dumps(users(), indent=2))
