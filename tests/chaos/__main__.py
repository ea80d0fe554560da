"""`make chaos`: seeded faults under load, judged by an independent checker. docs/chaos.md describes them."""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import uvloop

from muster.sandbox import programs
from tests.chaos.faults import FAULTS
from tests.chaos.installation import Installation
from tests.chaos.run import Run, ViolationError

NEEDS_A_CLUSTER = "lose-nats-server"


def schedule(dice, kinds, count):
    """Every kind comes once before any comes again."""
    rounds = (dice.sample(kinds, len(kinds)) for _ in range(-(-count // len(kinds))))
    return [kind for kinds in rounds for kind in kinds][:count]


def stretches(faults, nats_servers):
    """The faults for each size of NATS. Unless one is asked for, the first half has one server and the rest three."""
    if nats_servers:
        return {nats_servers: faults}
    first, second = faults[: len(faults) // 2], faults[len(faults) // 2 :]
    single = [kind for kind in first if kind != NEEDS_A_CLUSTER]
    return {1: single, 3: second + [NEEDS_A_CLUSTER] * (len(first) - len(single))}


def summarise(outcomes, counts):
    print(f"\n{'Seconds to recover':26}{'faults':>7}{'probe: median':>15}{'most':>6}{'all: median':>13}{'most':>6}")
    for kind in FAULTS:
        if own := [outcome for outcome in outcomes if outcome.kind == kind]:
            probes, recoveries = [each.probe_seconds for each in own], [each.recovery_seconds for each in own]
            figures = f"{statistics.median(probes):15.1f}{max(probes):6.1f}"
            print(f"{kind:26}{len(own):7}{figures}{statistics.median(recoveries):13.1f}{max(recoveries):6.1f}")
    print("The checker saw", ", ".join(f"{count} {what}" for what, count in sorted(counts.items())) or "nothing")


def arguments():
    parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, metavar="N")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="KIND", help=", ".join(FAULTS))
    parser.add_argument("--nats-servers", type=int, choices=(1, 3), help="default: each for half of the faults")
    parser.add_argument("--lease-seconds", type=int, choices=range(2, 16), default=4, metavar="S", help="default: 4")
    args = parser.parse_args()
    if args.faults < 1:
        parser.error("--faults must be at least 1")
    if args.nats_servers == 1 and NEEDS_A_CLUSTER in (args.only or ()):
        parser.error(f"{NEEDS_A_CLUSTER} needs three NATS servers")
    return args


def main():
    args = arguments()
    sys.stdout.reconfigure(line_buffering=True)
    kinds = args.only or [kind for kind in FAULTS if args.nats_servers != 1 or kind != NEEDS_A_CLUSTER]
    faults = schedule(random.Random(args.seed), kinds, args.faults)
    folder, began = Path(tempfile.mkdtemp(prefix="muster-chaos-")), time.monotonic()
    outcomes, counts, failures = [], Counter(), []

    def report(outcome):
        outcomes.append(outcome)
        print(f"{len(outcomes):4} {outcome.kind:26}{outcome.recovery_seconds:5.1f} s  {outcome.evidence}")

    for servers, stretch in stretches(faults, args.nats_servers).items():
        if stretch and not failures:
            run = Run(Installation(folder / f"nats-{servers}", servers, args.lease_seconds), args.seed)
            version = ".".join(map(str, programs.version("nats-server", run.installation.nats[0].command[0])))
            print(f"Seed {args.seed}: {len(stretch)} faults, simulated nodes, {servers} x NATS {version}, in {folder}")
            try:
                uvloop.run(run.inject(stretch, report))
            except* ViolationError as group:
                failures += map(str, group.exceptions)
            except* (Exception, KeyboardInterrupt) as group:
                failures += ("".join(traceback.format_exception(error)) for error in group.exceptions)
            counts += run.checker.counts
    summarise(outcomes, counts)
    if failures:
        print(f"\nFAILED after {len(outcomes)} of {len(faults)} faults", *failures, sep="\n")
        sys.exit(f"The seed was {args.seed}. The logs are kept in {folder}/*/logs: begin with timeline.log.")
    shutil.rmtree(folder)
    print(f"\n{len(outcomes)} faults in {(time.monotonic() - began) / 60:.1f} minutes, with no violation")


if __name__ == "__main__":
    main()
