"""`muster nodepool`."""

from typing import Annotated, Any

import typer

from muster.cli.errors import Exit, fail
from muster.cli.lookup import Collection, completer
from muster.cli.output import say, show_facts
from muster.cli.server import connect
from muster.cli.topologies import TOPOLOGIES
from muster.proto.api.cluster import NodePoolBody

POOLS = Collection("nodepool", "node-pools", NodePoolBody)

Name = Annotated[str, typer.Argument(autocompletion=completer(POOLS))]
_Placement = Annotated[str, typer.Option(metavar="binpack|spread")]


def _label(pool: NodePoolBody) -> str:
    return f"{pool.label_key}={pool.label_value}" if pool.label_key else ""


delete = POOLS.delete_command()
list_ = POOLS.list_command(
    {
        "Pool": lambda p: p.name,
        "Status": lambda p: p.phase,
        "Nodes": lambda p: p.status.node_count,
        "GPUs": lambda p: p.status.gpus,
        "GPU Alloc": lambda p: p.status.allocated_gpus,
        "Topology": lambda p: p.network_topology_name,
        "Label": _label,
    }
)


@POOLS.describe_command
def describe(pool: NodePoolBody) -> None:
    show_facts(
        {
            "Name": pool.name,
            "Status": f"{pool.phase} {pool.phase_message}".strip(),
            "Label": _label(pool),
            "GPU placement": pool.placement_strategy.gpu,
            "CPU placement": pool.placement_strategy.cpu,
            "GPU sharing": pool.gpu_sharing,
            "Topology": pool.network_topology_name,
            "GPUs": pool.status.gpus,
            "GPUs allocated": pool.status.allocated_gpus,
            "Nodes": pool.status.nodes,
        }
    )


def change(
    ctx: typer.Context,
    name: Name,
    label: Annotated[str, typer.Option(metavar="KEY=VALUE", help="The nodes that have it are the pool.")] = "",
    gpu_placement: _Placement = "",
    cpu_placement: _Placement = "",
    gpu_sharing: Annotated[str, typer.Option(metavar="MODE", help="How fractions share a GPU.")] = "",
    topology: Annotated[str | None, typer.Option(autocompletion=completer(TOPOLOGIES), help='"" for none.')] = None,
) -> None:
    key, equals, value = label.partition("=")
    if label and not (key and equals and value):
        fail(f"--label: {label!r} is not KEY=VALUE", Exit.USAGE)
    session = connect()
    fields: dict[str, Any] = {
        "labelKey": key,
        "labelValue": value,
        "placementStrategy": {kind: how for kind, how in (("gpu", gpu_placement), ("cpu", cpu_placement)) if how},
        "gpuSharing": gpu_sharing,
    }
    body = {field: given for field, given in fields.items() if given}
    if topology is not None:
        body["networkTopologyId"] = topology and TOPOLOGIES.named(session, topology).id
    if ctx.info_name == "create":
        session.call("POST", POOLS.path, object, {"name": name, **body})
        say(f"Created nodepool {name}.")
    elif not body:
        fail("nothing to change; pass a flag such as --gpu-placement", Exit.USAGE)
    else:
        session.call("PATCH", POOLS.path_of(session, name), object, body)
        say(f"Updated nodepool {name}.")
