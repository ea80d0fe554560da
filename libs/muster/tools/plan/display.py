"""The terminal tables of `muster plan`."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.table import Table
from rich.text import Text

from muster.tools.plan.result import PlanResult, PodResult, QueueResult
from muster.tools.text import some

_STYLES = {"starts": "green", "runs": "dim", "moves": "cyan", "waits": "yellow", "is evicted": "red"}
_MAX_NODES_SHOWN = 4


def workloads_table(result: PlanResult) -> Table:
    """A row for each workload and outcome. Other schedulers' running pods are left out unless they have GPUs."""
    table = Table("Workload", "Queue", "Pods", "Outcome", "Where or why", box=box.SIMPLE_HEAD, pad_edge=False)
    shown = [pod for pod in result.pods if pod.workload or pod.asks_for_gpus or not pod.node]
    for (namespace, workload), members in groupby(shown, key=lambda pod: (pod.namespace, pod.workload or pod.name)):
        by_outcome: dict[str, list[PodResult]] = {}
        for pod in members:
            by_outcome.setdefault(_outcome(pod), []).append(pod)
        for outcome, pods in by_outcome.items():
            name, detail = Text(f"{namespace}/{workload}"), Text(_detail(pods))
            table.add_row(name, Text(pods[0].queue or "-"), str(len(pods)), Text(outcome, _STYLES[outcome]), detail)
    for column in table.columns:
        column.overflow = "fold"
    return table


def queues_table(result: PlanResult) -> Table:
    table = Table("Queue", "Pool", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("GPU quota", "Limit", "Fair share", "Allocated"):
        table.add_column(heading, justify="right")
    for queue, depth in _as_tree(result.queues, None, 0):
        figures = (queue.quota.gpu, queue.limit.gpu, queue.fair_share.gpu, queue.allocated.gpu)
        cells = ("-" if gpus < 0 else f"{gpus:.10g}" for gpus in figures)
        table.add_row(Text("  " * depth + queue.name), Text(queue.pool), *cells)
    return table


def summary(result: PlanResult) -> str:
    counts = Counter(_outcome(pod) for pod in result.pods if pod.workload)
    words = {"starts": "starting", "runs": "running", "moves": "moved", "is evicted": "evicted", "waits": "waiting"}
    text = ", ".join(f"{counts[outcome]} {word}" for outcome, word in words.items())
    return f"Pods: {text}." + ("" if result.settled else " The cluster did not settle.")


def _outcome(pod: PodResult) -> str:
    if pod.evictions:
        return "moves" if pod.node else "is evicted"
    if pod.node:
        return "runs" if pod.previous_node else "starts"
    return "waits"


def _detail(pods: list[PodResult]) -> str:
    nodes = list(dict.fromkeys(pod.node for pod in pods if pod.node))
    placer = f" ({pods[0].scheduler})" if nodes and not pods[0].workload else ""
    lines = (some(nodes, _MAX_NODES_SHOWN) + placer, pods[0].eviction_reason, pods[0].reason)
    return "\n".join(filter(None, lines))


def _as_tree(queues: list[QueueResult], parent: QueueResult | None, depth: int) -> Iterator[tuple[QueueResult, int]]:
    for queue in queues:
        if (queue.parent, queue.pool) == (parent.name, parent.pool) if parent else queue.parent is None:
            yield queue, depth
            yield from _as_tree(queues, queue, depth + 1)
