"""Verifies the signature, order and age of GPU reports, and keeps each node's latest until it expires.

Only a node's own agent, the removal of its key, or the passing of time changes that node's report.
"""

import re
import time
from base64 import b64decode
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from prometheus_client import Counter

from muster.proto.reports import MAX_GPU_REPORT_BYTES, DatedGpuReport, GpuReport, SignedGpuReport
from muster.proto.subjects import M

LIFETIME_SECONDS = 90
"""A report is valid for this long after it came. Its agent signs another well before."""
CLOCK_SECONDS = 300
"""How far a report's date may be from the reader's clock. For a reader that has just started, this limits replays."""
KEY_WAIT_SECONDS = 15
"""A report can outrun the watch of its key, so it waits for this long."""
MAX_WAITING_BYTES = 16 * 2**20
MAX_PAYLOAD_BYTES = MAX_GPU_REPORT_BYTES + 256
LATELY_SECONDS, MAX_LATELY = 60, 20

CAUSES = ("unreadable", "unknown-key", "bad-signature", "wrong-node", "replayed", "stale")
REFUSED = Counter("muster_gpu_reports_refused", "GPU reports that were not believed", ["cause"])
for _cause in CAUSES:
    REFUSED.labels(_cause)  # From zero, so that `increase()` sees the first.
_NODE_NAME = re.compile(r"[a-z0-9.-]{1,253}")


@dataclass(slots=True)
class _Agent:
    public_key: str
    sequence: int = 0
    signature: bytes = b""
    """These two are of the last report that was accepted."""


class Verifier:
    """Calls `on_put(node, report)` when a node's report changes, and `on_delete(node)` when it is no longer known."""

    def __init__(self, on_put: Callable[[str, GpuReport], object], on_delete: Callable[[str], object]) -> None:
        self.reports: dict[str, GpuReport] = {}
        self._on_put, self._on_delete = on_put, on_delete
        self._agents: dict[str, _Agent] = {}
        self._received_at: OrderedDict[str, float] = OrderedDict()  # By node. Here and below, the oldest is first.
        self._waiting: OrderedDict[tuple[str, str], tuple[float, bytes]] = OrderedDict()  # By node and public key.
        self._waiting_bytes = 0
        self._refused: OrderedDict[str, tuple[float, str]] = OrderedDict()

    def put_key(self, node: str, public_key: str) -> None:
        """The previous agent's last report stays until the new agent sends one."""
        if node not in self._agents or self._agents[node].public_key != public_key:
            self._agents[node] = _Agent(public_key)
            if payload := self._take_waiting((node, public_key)):
                self.receive(node, payload)

    def delete_key(self, node: str) -> None:
        self._agents.pop(node, None)
        self._forget(node)

    def receive(self, node: str, payload: bytes) -> None:
        if cause := self._verify(node, payload):
            self._refuse(node, cause)

    def _refuse(self, node: str, cause: str) -> None:
        REFUSED.labels(cause).inc()
        if _NODE_NAME.fullmatch(node):  # Anything else is the sender's own text, and no node's name.
            self._refused[node] = time.monotonic(), cause
            self._refused.move_to_end(node)
            if len(self._refused) > MAX_LATELY:
                self._refused.popitem(last=False)

    def refused_lately(self) -> dict[str, str]:
        """The cause, for each of the last few nodes in whose name a report was refused."""
        since = time.monotonic() - LATELY_SECONDS
        return {node: cause for node, (at, cause) in self._refused.items() if at > since}

    def expire(self) -> None:
        now = time.monotonic()
        while self._received_at and now - next(iter(self._received_at.values())) > LIFETIME_SECONDS:
            self._forget(next(iter(self._received_at)))
        while self._waiting and now - next(iter(self._waiting.values()))[0] > KEY_WAIT_SECONDS:
            self._stop_waiting()

    def _verify(self, node: str, payload: bytes) -> str:
        """The cause for refusing it, if any. Its body is read only once its signature holds."""
        if len(payload) > MAX_PAYLOAD_BYTES or not (signed := _decode(payload, SignedGpuReport)):
            return "unreadable"
        agent = self._agents.get(node)
        if not agent or agent.public_key != signed.public_key:
            self._wait_for_key((node, signed.public_key), payload)
            return ""
        if agent.signature and signed.signature == agent.signature:
            return ""  # The bus repeats its entries.
        try:
            Ed25519PublicKey.from_public_bytes(b64decode(agent.public_key)).verify(signed.signature, bytes(signed.body))
        except (InvalidSignature, ValueError):
            return "bad-signature"
        if not (dated := _decode(signed.body, DatedGpuReport)):
            return "unreadable"
        if dated.report.node != node:
            return "wrong-node"
        if dated.sequence <= agent.sequence:
            return "replayed"
        if abs(time.time() - dated.signed_ms / 1000) > CLOCK_SECONDS:
            return "stale"
        agent.sequence, agent.signature = dated.sequence, signed.signature
        self._accept(node, dated.report)
        return ""

    def _accept(self, node: str, report: GpuReport) -> None:
        self._received_at[node] = time.monotonic()
        self._received_at.move_to_end(node)
        if self.reports.get(node) != report:
            self.reports[node] = report
            self._on_put(node, report)

    def _forget(self, node: str) -> None:
        if self.reports.pop(node, None):
            del self._received_at[node]
            self._on_delete(node)

    def _wait_for_key(self, sender: tuple[str, str], payload: bytes) -> None:
        """A later report takes an earlier one's place in line, so that a key that never comes is noticed."""
        since, earlier = self._waiting.get(sender, (time.monotonic(), b""))
        self._waiting[sender] = since, payload
        self._waiting_bytes += _cost(sender, payload) - _cost(sender, earlier)
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._stop_waiting()

    def _take_waiting(self, sender: tuple[str, str]) -> bytes:
        _, payload = self._waiting.pop(sender, (0, b""))
        self._waiting_bytes -= _cost(sender, payload)
        return payload

    def _stop_waiting(self) -> None:
        self._take_waiting(sender := next(iter(self._waiting)))
        self._refuse(sender[0], "unknown-key")


def _decode(data: bytes | msgspec.Raw, shape: type[M]) -> M | None:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _cost(sender: tuple[str, str], payload: bytes) -> int:
    """Roughly the memory that a waiting report takes."""
    return 500 + sum(map(len, (*sender, payload))) if payload else 0
