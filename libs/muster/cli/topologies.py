"""`muster topology`."""

from typing import Annotated

import typer

from muster.cli.lookup import Collection, completer
from muster.cli.output import say
from muster.cli.server import connect
from muster.proto.api.cluster import TopologyBody, TopologyCreation, TopologyUpdate

TOPOLOGIES = Collection("topology", "network-topologies", TopologyBody)

Name = Annotated[str, typer.Argument(autocompletion=completer(TOPOLOGIES))]
Levels = Annotated[str, typer.Option(metavar="LABEL,...", help="Node labels, widest first.")]

delete = TOPOLOGIES.delete_command()
list_ = TOPOLOGIES.list_command(
    {"Topology": lambda t: t.name, "Pools": lambda t: t.node_pools, "Levels": lambda t: t.levels}, "No topologies."
)


def create(name: str, levels: Levels) -> None:
    connect().call("POST", TOPOLOGIES.path, object, TopologyCreation(name=name, levels=levels.split(",")))
    say(f"Created topology {name}. To use it: muster nodepool update POOL --topology {name}")


def update(name: Name, levels: Levels) -> None:
    session = connect()
    session.call("PUT", TOPOLOGIES.path_of(session, name), object, TopologyUpdate(levels=levels.split(",")))
    say(f"Updated topology {name}.")
