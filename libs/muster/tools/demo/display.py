"""The terminal output for one scene of the demo."""

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from muster.tools.demo.client import GPUS_PER_NODE, NODES, JobView
from muster.tools.demo.story import Scene

_COLOURS = {"team-a": "cyan", "team-b": "magenta"}


def render(number: int, scene: Scene) -> Group:
    table = Table("Team", "Job", "Asks for", "State", box=box.SIMPLE_HEAD)
    for job in scene.jobs:
        asks = f"{job.pods} x {job.gpus_per_pod} GPUs"
        table.add_row(Text(job.team, _COLOURS[job.team]), Text(job.name), asks, _state(job))
    bars = (_bar(node, scene.jobs) for node in NODES)
    return Group(Text(f"{number}. {scene.title}", "bold"), Text(scene.text), "", *bars, table)


def _bar(node: str, jobs: list[JobView]) -> Text:
    """A letter for each GPU: its team's, or a dot."""
    teams = [job.team for job in jobs for _ in range(job.nodes[node] * job.gpus_per_pod)]
    cells = [(f" {team[-1]} ", f"reverse {_COLOURS[team]}") for team in teams]
    return Text.assemble(f"  {node}  ", *cells, (" · " * (GPUS_PER_NODE - len(cells)), "dim"))


def _state(job: JobView) -> Text:
    if job.running:
        return Text(f"running on {', '.join(sorted(job.nodes))}", "green")
    if job.evicted:
        return Text("evicted; keeps its place in the queue", "red")
    return Text(f"waiting, with {job.nodes.total()} of {job.pods} pods placed. {job.reason}", "yellow")
