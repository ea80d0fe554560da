"""Muster's custom resources. `muster.proto.crds` generates their definitions from these structs."""

from muster.proto.resources.assets import Asset
from muster.proto.resources.node_pools import NodePool
from muster.proto.resources.pod_groups import PodGroup
from muster.proto.resources.policies import WorkloadPolicy
from muster.proto.resources.projects import DEFAULT_DEPARTMENT, Department, Project
from muster.proto.resources.queues import Queue
from muster.proto.resources.runai_jobs import RunaiJob
from muster.proto.resources.schema import Resource
from muster.proto.resources.topologies import Topology

RESOURCES = (Project, Department, NodePool, Queue, PodGroup, Topology, RunaiJob, WorkloadPolicy, Asset)

__all__ = [
    "DEFAULT_DEPARTMENT",
    "RESOURCES",
    "Asset",
    "Department",
    "NodePool",
    "PodGroup",
    "Project",
    "Queue",
    "Resource",
    "RunaiJob",
    "Topology",
    "WorkloadPolicy",
]
