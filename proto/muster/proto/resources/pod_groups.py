"""Pod groups: gangs that users describe themselves, and where Muster writes any gang's status."""

from typing import Annotated

import msgspec

from muster.proto.gangs import MAX_GANG_PODS, MAX_GROUPS
from muster.proto.k8s.meta import Fields, Kind
from muster.proto.reasons import Explanation
from muster.proto.resources.schema import SIGNED_DURATION, Column, Resource, about

PREEMPTIBILITIES = {"preemptible": True, "non-preemptible": False}


class TopologyConstraint(Fields, kw_only=True):
    topology: Annotated[str, about("The name of a Topology. Omitted in a sub-group: its parent's.")] = ""
    required_topology_level: Annotated[str, about("All pods run within one domain of this level.")] = ""
    preferred_topology_level: Annotated[str, about("Pods span as few domains of this level as they can.")] = ""


class GroupSpec(Fields, kw_only=True):
    min_member: Annotated[
        int | None,
        about("Without sub-groups: the pods that must start together. Default 1.", minimum=0, maximum=MAX_GANG_PODS),
    ] = None
    min_sub_group: Annotated[
        int | None, about("With sub-groups: how many must start together. Default all.", minimum=0, maximum=MAX_GROUPS)
    ] = None
    topology_constraint: Annotated[TopologyConstraint | None, about("How close together its pods run.")] = None


class SubGroup(GroupSpec, kw_only=True):
    name: Annotated[str, about("Pods join with the label kai.scheduler/subgroup-name.", minLength=1, maxLength=63)]
    parent: Annotated[str, about("The sub-group above it. Omitted: the PodGroup itself.")] = ""


class PodGroupSpec(GroupSpec, kw_only=True):
    queue: Annotated[str, about("Its queue. Omitted: the one on its pods, else the namespace's project.")] = ""
    priority_class_name: Annotated[str, about("Its priority class. Omitted: that of its pods.")] = ""
    preemptibility: Annotated[
        str, about("Omitted: it is preemptible if its priority is below 100.", enum=list(PREEMPTIBILITIES))
    ] = ""
    staleness_grace_period: Annotated[
        str, about("How long it may run below its minimum. Negative: for ever.", pattern=SIGNED_DURATION)
    ] = ""
    sub_groups: Annotated[list[SubGroup], about("A tree of parts; pods join its leaves.", maxItems=MAX_GROUPS)] = []


class PodGroupStatus(Fields, kw_only=True):
    phase: Annotated[str, about("Pending, Running or Degraded. Absent while no pod runs or waits.")] = ""
    pool: Annotated[str, about("The node pool that it runs or waits in.")] = ""
    queue: Annotated[str, about("The queue that it is charged to.")] = ""
    minimum: Annotated[int, about("The fewest pods that it can run with.")] = 0
    running: Annotated[int, about("Pods that have a node.")] = 0
    pending: Annotated[int, about("Pods that wait for a node.")] = 0
    message: Annotated[str, about("Why pods wait, in words.")] = ""
    explanation: Annotated[Explanation | None, about("Why pods wait, as data.")] = None


class PodGroup(Resource, kw_only=True):
    """A gang: pods that start together or not at all. Pods join with the annotation pod-group-name."""

    KIND = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups", namespaced=True)
    SHORT_NAMES = ("pg",)
    COLUMNS = (
        Column("Phase", ".status.phase"),
        Column("Queue", ".status.queue"),
        Column("Pool", ".status.pool", wide=True),
        Column("Minimum", ".status.minimum", "integer"),
        Column("Running", ".status.running", "integer"),
        Column("Pending", ".status.pending", "integer"),
        Column("Reason", ".status.explanation.reasons[0].type"),
        Column("Message", ".status.message", wide=True),
    )
    spec: PodGroupSpec = msgspec.field(default_factory=PodGroupSpec)
    status: PodGroupStatus = msgspec.field(default_factory=PodGroupStatus)
