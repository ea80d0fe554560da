"""The processor time of `muster plan`, start-up included, on clusters that use one feature heavily."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.benchmarks.hard_cases import CASES, manifests
from tests.benchmarks.table import Row

MAX_AGAINST_PLAIN, MAX_GROWTH = 5, 13


def run(scale, repeats):
    nodes, plain = max(round(2000 * scale), 200), None
    for name in CASES:
        small, (large, counts) = measure(name, nodes // 10, repeats)[0], measure(name, nodes, repeats)
        plain = plain or large
        yield Row(
            f"Hard cluster: {name}, {nodes:,} nodes ({counts})",
            f"{large:.1f} s",
            f"plain {plain:.1f} s; a tenth of the nodes {small:.1f} s",
            f"{large / plain:.1f}x; {large / small:.1f}x",
            f"at most {MAX_AGAINST_PLAIN}x; {MAX_GROWTH}x",
            large <= min(MAX_AGAINST_PLAIN * plain, MAX_GROWTH * small),
        )


def measure(name, nodes, repeats):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "state.json")).write_text(json.dumps(manifests(name, nodes)))
        times, results = zip(*(plan(path) for _ in range(repeats)), strict=True)
    assert results[0]["settled"]
    pods = results[0]["pods"]
    placed, evicted = sum(bool(pod["node"]) for pod in pods), sum(pod["evictions"] for pod in pods)
    return median(times), f"{placed:,} of {len(pods):,} pods run, {evicted:,} evicted"


def plan(path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "muster", "plan", "-f", path, "-o", "json"]
    output = subprocess.run(command, check=True, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(output)
