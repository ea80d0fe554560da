"""`muster plan`: the real grouping, queues and engine, run over manifests without a cluster."""

from muster.tools.plan.planner import plan

__all__ = ["plan"]
