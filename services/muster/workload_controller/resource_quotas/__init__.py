"""Keeps gangs from deadlocking under a ResourceQuota, and says when one keeps a workload's pods from being made."""

from muster.workload_controller.resource_quotas.controller import QuotaController

__all__ = ["QuotaController"]
