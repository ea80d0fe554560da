"""The layout of a view in its JetStream key-value bucket. A view is a service's current state, as a map.

A writer works in *generations*. It begins one by writing every key, and then a marker, which says that the view is
complete and that anything before the generation's first sequence number is void. That one step clears out an earlier
leader's keys, refills a wiped bus and collects tombstones. A reader that missed a tombstone learns of the deletion
from the marker.

A view with many writers is never complete and has no marker. Its keys expire instead, unless they are written again.

Buckets live in memory: Kubernetes holds the truth, and a disk could only bring back part of an old view.
"""

import re
from typing import Any
from urllib.parse import unquote

import msgspec
from nats.js import api

from muster.proto.reports import MAX_GPU_REPORT_BYTES
from muster.proto.subjects import GPU_REPORTS, View

EXPIRY_SECONDS: dict[View[Any], float] = {GPU_REPORTS: 90}
"""The views with many writers."""
MAX_KEY_BYTES = 1000
MARKER = "=whole"
TOMBSTONE = {"KV-Operation": "DEL"}


class Marker(msgspec.Struct):
    since: int


def subject(view: View[Any], token: str) -> str:
    return f"$KV.{view.bucket}.{token}"


def stream(view: View[Any]) -> api.StreamConfig:
    config = api.StreamConfig(
        name=view.stream,
        subjects=[subject(view, ">")],
        storage=api.StorageType.MEMORY,
        max_msgs_per_subject=1,
        max_age=EXPIRY_SECONDS.get(view),
        discard=api.DiscardPolicy.NEW,
        allow_rollup_hdrs=True,
        deny_delete=True,
    )
    if view not in EXPIRY_SECONDS:
        return config
    # None of its many writers may use up the server's memory, shut the others out, or empty it with one header.
    return config.evolve(
        max_bytes=64 * 2**20,
        max_msgs=50_000,
        max_msg_size=MAX_GPU_REPORT_BYTES + 4096,
        discard=api.DiscardPolicy.OLD,
        allow_rollup_hdrs=False,
    )


def escape(key: str) -> str:
    """A key as one token of a subject. UIDs stay as they are."""
    return re.sub(r"[^A-Za-z0-9_-]+", lambda run: "=" + run[0].encode().hex("="), key) or "="


def unescape(token: str) -> str:
    return "" if token == "=" else unquote(token.replace("=", "%"))
