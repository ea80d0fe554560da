"""The hard clusters of `make bench`, small: each gets the right outcome without looking at node after node."""

import json

import pytest

from muster.engine.placement.filters import PodFilter
from muster.engine.preemption.victims import Victim
from muster.engine.scoring.ranking import Ranking
from muster.tools.manifests import read_manifests
from muster.tools.plan import plan
from tests.benchmarks.hard_cases import manifests
from tests.support.manifests import NOW_MS

NODES = 64


@pytest.mark.parametrize(
    ("case", "step", "running"),
    [
        ("pod-sizes", (Ranking, "_score"), 4 * NODES),
        ("gpu-memory-sizes", (Ranking, "_score"), 4 * NODES),
        ("spread-over-zones", (PodFilter, "failed_filter"), 4 * NODES),
        ("host-ports", (PodFilter, "failed_filter"), 4 * NODES),
        ("attach-limits", (PodFilter, "failed_filter"), 2 * NODES),
        ("free-local-volumes", (PodFilter, "failed_filter"), 2 * NODES),
        ("disruption-budgets", (Victim, "__init__"), 4 * NODES),
    ],
)
def test_a_pod_takes_a_few_steps_however_many_nodes_there_are(tmp_path, monkeypatch, case, step, running):
    (path := tmp_path / "state.json").write_text(json.dumps(manifests(case, NODES)))
    steps, method = [], getattr(*step)
    monkeypatch.setattr(*step, lambda *args, **options: (steps.append(1), method(*args, **options))[1])
    result = plan(read_manifests([path]), NOW_MS)
    assert sum(bool(pod.node) for pod in result.pods) == running
    started = sum(bool(pod.node) and not pod.previous_node for pod in result.pods)
    assert 0 < len(steps) <= (30 if step[0] is Victim else 10) * started  # Victims are compared on six nodes.
