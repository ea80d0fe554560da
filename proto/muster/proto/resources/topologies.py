"""Topologies."""

from typing import Annotated

import msgspec

from muster.proto.k8s.meta import Fields, Kind
from muster.proto.resources.schema import Column, Resource, about


class TopologyLevel(Fields, kw_only=True):
    node_label: Annotated[str, about("The label that names a node's domain.", minLength=1, maxLength=317)]
    alias: Annotated[str, about("Another name for this level, for workloads to use.", maxLength=317)] = ""


class TopologySpec(Fields, kw_only=True):
    levels: Annotated[
        list[TopologyLevel],
        about(
            "The levels, widest first, such as zone, rack, host.",
            minItems=1,
            maxItems=16,
            **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["nodeLabel"]},
        ),
    ] = []


class Topology(Resource, kw_only=True):
    """How nodes are grouped by the network between them."""

    KIND = Kind("kai.scheduler/v1alpha1", "Topology", "topologies")
    COLUMNS = (
        Column("Widest level", ".spec.levels[0].nodeLabel"),
        Column("Narrowest level", ".spec.levels[-1:].nodeLabel"),
    )
    spec: TopologySpec = msgspec.field(default_factory=TopologySpec)
