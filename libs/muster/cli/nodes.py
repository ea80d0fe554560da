"""`muster node`, and `muster top nodes`."""

from statistics import fmean
from typing import Annotated

import typer

from muster.cli.lookup import Collection
from muster.cli.output import Columns, Format, FormatOption, heading, show_facts, show_rows, size
from muster.cli.server import connect
from muster.cli.text import cell
from muster.proto.api.cluster import NodeBody

NODES = Collection("node", "nodes", NodeBody)

PoolOption = Annotated[str, typer.Option("--node-pool", metavar="POOL", help="Only this pool.")]


def list_(pool: PoolOption = "", output: FormatOption = Format.TEXT) -> None:
    columns: Columns[NodeBody] = {
        "GPU Type": lambda n: n.gpu_info and n.gpu_info.gpu_type,
        "GPUs": lambda n: n.allocatable.gpu,
        "GPU Alloc": lambda n: n.allocated.gpu,
        "Problem": _problem,
    }
    _show_nodes(pool, columns, output)


def top(pool: PoolOption = "", output: FormatOption = Format.TEXT) -> None:
    columns: Columns[NodeBody] = {
        "GPU Alloc": lambda n: f"{cell(n.allocated.gpu)}/{cell(n.allocatable.gpu)}",
        "Broken": lambda n: sum(not device.healthy for device in n.devices),
        "GPU Util": _utilisation,
        "GPU Memory": _gpu_memory,
        "CPU Alloc": lambda n: f"{cell(n.allocated.cpu / 1000)}/{cell(n.allocatable.cpu / 1000)}",
        "Memory Alloc": lambda n: f"{size(n.allocated.memory * 10**6)}/{size(n.allocatable.memory * 10**6)}",
    }
    _show_nodes(pool, columns, output)


@NODES.describe_command
def describe(node: NodeBody) -> None:
    show_facts(
        {
            "Name": node.name,
            "Status": _status(node),
            "Problem": _problem(node),
            "Pool": node.node_pool,
            "Type": node.node_type,
            "NVLink clique": node.nv_link_clique_id,
            "Taints": [f"{taint.key}={taint.value}:{taint.effect}" for taint in node.taints],
            "GPUs": f"{cell(node.allocated.gpu)} of {cell(node.allocatable.gpu)} allocated",
        }
    )
    if node.devices:
        heading("GPUs")
        show_rows(
            node.devices,
            {
                "Index": lambda d: d.index,
                "Model": lambda d: d.model,
                "Held": lambda d: d.held,
                "Util": lambda d: None if d.utilization_percent is None else f"{d.utilization_percent}%",
                "Memory": lambda d: f"{cell(d.memory_used_mib)}/{d.memory_mib}Mi",
                "Problem": lambda d: d.problem,
            },
        )


def _show_nodes(pool: str, columns: Columns[NodeBody], output: Format) -> None:
    nodes = [node for node in NODES.all(connect()) if pool in ("", node.node_pool)]
    first: Columns[NodeBody] = {"Node": lambda n: n.name, "Status": _status, "Pool": lambda n: n.node_pool}
    show_rows(nodes, {**first, **columns}, output, "No nodes.")


def _status(node: NodeBody) -> list[str]:
    return [node.status, *["Cordoned"] * node.unschedulable, *["Simulated"] * node.simulated]


def _problem(node: NodeBody) -> str:
    conditions = (f"{condition.type}: {condition.message or condition.reason}" for condition in node.conditions)
    devices = (f"GPU {device.index}: {device.problem}" for device in node.devices if not device.healthy)
    return "; ".join(filter(None, [*conditions, *devices, node.devices_problem]))


def _utilisation(node: NodeBody) -> str:
    known = [device.utilization_percent for device in node.devices if device.utilization_percent is not None]
    return f"{fmean(known):.0f}%" if known else ""


def _gpu_memory(node: NodeBody) -> str:
    known = [device.memory_used_mib for device in node.devices if device.memory_used_mib is not None]
    return f"{size(2**20 * sum(known))}/{size(2**20 * sum(d.memory_mib for d in node.devices))}" if known else ""
