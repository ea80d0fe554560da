"""`make bench`: every benchmark, with its peer measured in the same run. See docs/reference/performance.md."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from rich.console import Console

from tests.benchmarks.table import as_table

PARTS = ("live", "tenants", "engine", "hard", "memory", "api", "reports", "gpu_reports", "console", "packing")


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the clusters, for a quick try")
    parser.add_argument("--node-list", type=Path, help="Alibaba's openb_node_list_gpu_node.csv")
    parser.add_argument("--pod-lists", type=Path, nargs="+", default=[], help="Alibaba's openb_pod_list_*.csv")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3, help="how often to run each hard cluster, for a median")
    args = parser.parse_args()
    if bool(args.node_list) != bool(args.pod_lists):
        parser.error("--node-list and --pod-lists go together")
    for path in filter(None, [args.node_list, *args.pod_lists]):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    console, rows, ceiling = Console(highlight=False, width=None if sys.stdout.isatty() else 220), [], None
    for part in (part for part in PARTS if part in args.only):
        console.print(f"Running the {part} benchmarks...")
        module = import_module(f"tests.benchmarks.{part}")
        if part == "live":
            live_rows, ceiling = module.run(args.scale)
            rows += live_rows
        elif part == "engine":
            rows += module.run(ceiling, args.scale)
        elif part == "hard":
            rows += module.run(args.scale, args.repeats)
        elif part in ("tenants", "memory", "api", "reports", "gpu_reports", "console"):
            rows += module.run(args.scale)
        else:
            rows += module.run(args.node_list, args.pod_lists, args.seeds)
    console.print(as_table(rows))
    console.print("Nodes and GPUs are simulated. Live rows hold back pod starts, unless they say otherwise.")
    if "packing" in args.only and not args.pod_lists:
        console.print("No trace was given, so packing ran on a generated workload only.")


if __name__ == "__main__":
    main()
