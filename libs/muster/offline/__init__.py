"""Scheduling without a cluster: the same grouping, queues and engine, run over manifests until nothing changes."""

from muster.offline.result import PlanResult, PodResult, QueueResult
from muster.offline.settle import plan

__all__ = ["PlanResult", "PodResult", "QueueResult", "plan"]
