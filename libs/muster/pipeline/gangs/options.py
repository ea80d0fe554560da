"""A workload's scheduling options, such as its queue and priority, read from labels, annotations and fields."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar, cast, get_args

from muster.proto import labels
from muster.proto.gangs import MAX_GANG_PODS, Clique, TopologyRule, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import PodSpec
from muster.proto.resources.pod_groups import PREEMPTIBILITIES
from muster.proto.units import InvalidFieldError, parse_duration_ms

T = TypeVar("T")

SHIPPED_PRIORITIES = {
    "very-low": 25,
    "low": 40,
    "train": 50,
    "medium-low": 65,
    "interactive-preemptible": 75,
    "build-preemptible": 75,
    "medium": 80,
    "medium-high": 90,
    "build": 100,
    "inference": 125,
    "high": 125,
    "very-high": 150,
}
PREEMPTIBLE_BELOW = 100
JUPYTERHUB_SERVER = "hub.jupyter.org/servername"
"""KubeSpawner labels each notebook's pod with it. Its value is empty for a user's default server."""
JUPYTERHUB_COMPONENT = "component"

OptionFields = tuple[tuple[str, str], ...]
"""The fields that one object has set, each with its text."""

# Where each thing can be written, the most specific first.
QUEUE = ("spec.queue", *(f"label {key}" for key in labels.QUEUE_LABELS))
PRIORITY_CLASS = (f"label {labels.PRIORITY_CLASS}", "spec.priorityClassName")
PREEMPTIBILITY = ("spec.preemptibility", f"label {labels.PREEMPTIBILITY}")
PREEMPTION_POLICY = (f"annotation {labels.PREEMPTION_POLICY}",)
POOLS = (f"annotation {labels.NODE_POOLS}", f"spec.nodeSelector[{labels.NODE_POOL}]")
MAX_RUNTIME = (f"annotation {labels.MAX_RUNTIME}",)
MIN_MEMBER = (f"annotation {labels.MIN_MEMBER}",)
TOPOLOGY = (f"annotation {labels.TOPOLOGY}",)
REQUIRED = (f"annotation {labels.TOPOLOGY_REQUIRED}",)
PREFERRED = (f"annotation {labels.TOPOLOGY_PREFERRED}",)
GRACE = ("spec.stalenessGracePeriod",)
POOL_TOPOLOGY = (f"annotation {labels.POOL_TOPOLOGY}",)
CLIQUE = (f"label {labels.MNNVL}",)
FOREIGN_QUEUE = (
    "its queue",
    *("label kueue.x-k8s.io/queue-name", "label volcano.sh/queue-name"),
    *("annotation scheduling.volcano.sh/queue-name", "annotation volcano.sh/queue-name"),
)

_FIELDS = (
    *(*QUEUE, *PRIORITY_CLASS, *PREEMPTIBILITY, *PREEMPTION_POLICY, *POOLS, *MAX_RUNTIME, *MIN_MEMBER),
    *(*TOPOLOGY, *REQUIRED, *PREFERRED, *POOL_TOPOLOGY, *CLIQUE, *FOREIGN_QUEUE),
)
_LABELS, _ANNOTATIONS = (
    {field.removeprefix(place): field for field in _FIELDS if field.startswith(place)}
    for place in ("label ", "annotation ")
)


class Priority(NamedTuple):
    """What a PriorityClass says."""

    value: int
    never_preempts: bool


def labelled_type(meta: ObjectMeta) -> WorkloadType | None:
    """The workload type in Muster's own label, or else the one that JupyterHub's labels imply."""
    if (text := meta.labels.get(labels.WORKLOAD_TYPE)) in get_args(WorkloadType):
        return cast("WorkloadType", text)
    is_notebook = JUPYTERHUB_SERVER in meta.labels or meta.labels.get(JUPYTERHUB_COMPONENT) == "singleuser-server"
    return "workspace" if is_notebook else None


def option_fields(meta: ObjectMeta, *fields: tuple[str, str]) -> OptionFields:
    """The labels and annotations that bear on grouping, and those of `fields` that are set."""
    return (
        *[(_LABELS[key], text) for key, text in meta.labels.items() if text and key in _LABELS],
        *[(_ANNOTATIONS[key], text) for key, text in meta.annotations.items() if text and key in _ANNOTATIONS],
        *[pair for pair in fields if pair[1]],
    )


def pod_option_fields(meta: ObjectMeta, spec: PodSpec) -> OptionFields:
    pool = spec.node_selector.get(labels.NODE_POOL, "")
    return option_fields(meta, (PRIORITY_CLASS[1], spec.priority_class_name), (POOLS[1], pool))


class SchedulingOptions:
    """The options of a gang's objects, owners before pods. A bad value is noted in `problem` and read as absent."""

    def __init__(self, *objects: tuple[str, OptionFields]) -> None:
        self._objects = [(source, dict(written)) for source, written in objects if written]
        self.problem = ""

    def note(self, problem: str) -> None:
        self.problem = self.problem or problem

    def get(self, fields: tuple[str, ...], parse: Callable[[str], T]) -> T | None:
        for source, written in self._objects:
            for field in fields:
                if field in written:
                    try:
                        return parse(written[field])
                    except InvalidFieldError as error:
                        self.note(f"{source}: {field}: {error}")
                        return None
        return None

    def fallback_queue(self) -> str | None:
        """The queue to use if the `project` label is ignored, or empty. None if the queue is not from that label."""
        source = next((field for _, written in self._objects for field in QUEUE if field in written), None)
        return (self.get(QUEUE[:-1], str) or "") if source == QUEUE[-1] else None

    def priority(self, classes: Mapping[str, Priority], pod_priority: int | None, default_class: str) -> int:
        def value_of(name: str) -> int:
            value = classes[name].value if name in classes else SHIPPED_PRIORITIES.get(name, pod_priority)
            if value is None:
                raise InvalidFieldError(f"there is no PriorityClass {name[:253]!r}")
            return value

        priority = self.get(PRIORITY_CLASS, value_of)
        if priority is None:
            priority = value_of(default_class) if pod_priority is None else pod_priority
        return max(-(2**31), min(priority, 2**31 - 1))

    def never_preempts(self, classes: Mapping[str, Priority]) -> bool:
        """A class that is named in a label or on a PodGroup leaves no trace in the pod's spec."""
        named = classes.get(self.get(PRIORITY_CLASS, str) or "")
        return (named is not None and named.never_preempts) or self.get(PREEMPTION_POLICY, str) == "Never"

    def preemptible(self, priority: int) -> bool:
        stated = self.get(PREEMPTIBILITY, _preemptibility)
        return priority < PREEMPTIBLE_BELOW if stated is None else stated

    def topology(self) -> TopologyRule | None:
        name = self.get(TOPOLOGY, str.strip) or ""

        def level(text: str) -> str:
            if not name:
                raise InvalidFieldError(
                    f"needs the annotation {labels.TOPOLOGY} to say which Topology it is a level of"
                )
            return text.strip()

        required, preferred = self.get(REQUIRED, level) or "", self.get(PREFERRED, level) or ""
        return TopologyRule(topology=name, required=required, preferred=preferred) if required or preferred else None

    def max_runtime_ms(self, deadline_seconds: int | None) -> int | None:
        """The shorter of the annotation and `activeDeadlineSeconds`."""
        declared = self.get(MAX_RUNTIME, _positive_duration)
        if deadline_seconds is None or not 0 < deadline_seconds < 2**32:
            return declared
        return min(declared or deadline_seconds * 1000, deadline_seconds * 1000)

    def min_member(self, most: int, why: str) -> int | None:
        def count(text: str) -> int:
            if pod_count(text) > most:
                raise InvalidFieldError(f"{text} is more than {why}")
            return int(text)

        return self.get(MIN_MEMBER, count)


def pod_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not 0 < int(text) <= MAX_GANG_PODS:
        raise InvalidFieldError(f"{text[:40]!r} is not a whole number from 1 to {MAX_GANG_PODS}")
    return int(text)


def clique(text: str) -> Clique:
    if text.capitalize() not in get_args(Clique):
        raise InvalidFieldError(f"{text[:40]!r} is not one of {', '.join(get_args(Clique))}")
    return cast("Clique", text.capitalize())


def yes_or_no(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise InvalidFieldError(f"{text[:40]!r} is neither true nor false")
    return text.lower() == "true"


def pool_names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(text.replace(",", " ").split()))
    if not 0 < len(names) <= 256 or max(map(len, names)) > 253:
        raise InvalidFieldError(f"{text[:40]!r} is not a list of 1 to 256 pool names, such as a100,h100")
    return names


def _preemptibility(text: str) -> bool:
    if text not in PREEMPTIBILITIES:
        raise InvalidFieldError(f"{text[:40]!r} is neither {' nor '.join(PREEMPTIBILITIES)}")
    return PREEMPTIBILITIES[text]


def _positive_duration(text: str) -> int:
    if (ms := parse_duration_ms(text)) <= 0:
        raise InvalidFieldError(f"{text!r} is not longer than zero")
    return ms
