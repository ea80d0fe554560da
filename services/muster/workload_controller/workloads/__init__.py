"""Each top owner's phase and figures, and what follows from them. Start reading at `rounds.py`."""

from muster.workload_controller.workloads.rounds import Workloads

__all__ = ["Workloads"]
