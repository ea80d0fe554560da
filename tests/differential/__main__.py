"""Compares the nodes where pods fit for Muster and for the real kube-scheduler, in seeded random clusters."""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.differential.comparison import disagreements, make_case
from tests.differential.reference import reference

PROBES_PER_CLUSTER = 125


async def compare(pods, first_seed):
    seeds, fits, different = range(first_seed, first_seed - (-pods // PROBES_PER_CLUSTER)), Counter(), 0
    with tempfile.TemporaryDirectory(prefix="muster-differential-") as folder:
        async with reference(Path(folder)) as kubernetes:
            for seed in seeds:
                case = await make_case(kubernetes, seed, PROBES_PER_CLUSTER)
                for nodes, _ in case.expected.values():
                    fits["no" if not nodes else "some" if len(nodes) < len(case.world.nodes) else "all"] += 1
                for text in disagreements(case):
                    different += 1
                    print(text, flush=True)
    print(f"{fits.total()} pods in {len(seeds)} clusters, with seeds {seeds[0]} to {seeds[-1]}")
    print(f"{fits['some']} fit on some nodes but not all, {fits['no']} on none, and {fits['all']} on all")
    print(f"{different} disagreements")
    return different


parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
parser.add_argument("--pods", type=int, default=5000, help="how many to compare, at least (default: %(default)s)")
parser.add_argument("--seed", type=int, default=1, help="that of the first cluster (default: %(default)s)")
options = parser.parse_args()
if options.pods < 1:
    parser.error("--pods must be at least 1")
sys.exit(1 if asyncio.run(compare(options.pods, options.seed)) else 0)
