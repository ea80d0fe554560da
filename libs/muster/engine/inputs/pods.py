"""Parses a Kubernetes Pod into `PodFacts`."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from msgspec.structs import replace

from muster.engine import PodFacts, Shape, State
from muster.engine.facts import Health
from muster.engine.inputs.gpu_memory_limits import gpu_size_selector
from muster.engine.inputs.rules import Namespaces, node_rules, pod_rules, rules_for_others, selects_namespaces
from muster.engine.inputs.storage import Storage, has_storage
from muster.engine.state.affinity_index import MAX_TERMS
from muster.pipeline.accounting.footprint import Footprint, footprint
from muster.pipeline.accounting.pod_limits import check_pod_limits
from muster.pipeline.accounting.sharing import devices_in_use, gpu_limit
from muster.proto import labels
from muster.proto.gangs import QueueRef
from muster.proto.k8s.pods import Pod
from muster.proto.units import InvalidFieldError, to_ms


def state_of(pod: Pod, managed: bool) -> State:
    """GONE for a pod that takes no room and is neither Muster's to place nor nominated to a node."""
    if pod.finished:
        return State.SUCCEEDED if managed and pod.status.phase == "Succeeded" else State.GONE
    if pod.spec.node_name:
        return State.TERMINATING if pod.metadata.deletion_timestamp else State.BOUND
    waits = managed or pod.status.nominated_node_name
    return State.PENDING if waits and not pod.metadata.deletion_timestamp else State.GONE


def health_of(pod: Pod) -> Health:
    """A bound pod in a manifest that leaves out its phase, or its Ready condition, is taken to be well."""
    if not pod.spec.node_name or pod.status.phase == "Pending":
        return Health.STARTING
    unready = any(condition.type == "Ready" and condition.status != "True" for condition in pod.status.conditions)
    return Health.UNREADY if unready else Health.READY


def pod_facts(
    pod: Pod, managed: bool, storage: Storage, namespaces: Namespaces, gpu_sizes: Collection[str], now_ms: int
) -> tuple[PodFacts, bool]:
    """The facts, and whether they are final: that is, whether they stay the same as long as the pod does."""
    shape, problem, final = _shape(pod, managed, storage, namespaces, gpu_sizes)
    return _facts(pod, managed, shape, problem, now_ms), final


def facts_without_rules(pod: Pod, managed: bool, problem: str, now_ms: int) -> PodFacts:
    """For a pod whose rules are not to be read. It is never placed, and takes its room if it runs."""
    return _facts(pod, managed, _resources(footprint(pod, managed), pod), problem, now_ms)


def without_terms(facts: PodFacts) -> PodFacts:
    """The facts of a pod whose namespace has too many affinity terms. A running pod keeps its anti-affinity."""
    rules = facts.shape.pod_rules
    assert rules
    kept = replace(
        rules, affinity=(), preferences=(), spread=(), anti_affinity=rules.anti_affinity if facts.node else ()
    )
    problem = f"its namespace's pods would have more than {MAX_TERMS:,} different affinity and spread terms"
    return replace(facts, shape=replace(facts.shape, pod_rules=kept), problem=facts.problem or problem)


def _facts(pod: Pod, managed: bool, shape: Shape, problem: str, now_ms: int) -> PodFacts:
    meta, state = pod.metadata, state_of(pod, managed)
    on_node = state in (State.BOUND, State.TERMINATING)
    created_ms = to_ms(meta.creation_timestamp) if meta.creation_timestamp else now_ms
    order = meta.labels.get(labels.POD_ORDER, "")
    return PodFacts(
        uid=meta.uid,
        namespace=meta.namespace,
        name=meta.name,
        shape=shape if shape.pod_rules and shape.pod_rules.claims else _shared_copy(shape),
        state=state,
        node=pod.spec.node_name if on_node else "",
        devices=devices_in_use(meta, shape.share) if on_node and shape.share else (),
        health=health_of(pod),
        labels=meta.labels,
        managed=managed,
        controller=owner.uid if (owner := meta.controller) else "",
        order=int(order) if order and re.fullmatch(r"-?[0-9]{1,9}", order) else 0,
        created_ms=created_ms,
        started_ms=_started_ms(pod) or created_ms if on_node else 0,
        bound_queue=_queue_ref(meta.annotations.get(labels.BOUND_QUEUE, "")) if on_node and managed else None,
        nominated_node=pod.status.nominated_node_name,
        problem=problem,
    )


def _shape(
    pod: Pod, managed: bool, storage: Storage, namespaces: Namespaces, gpu_sizes: Collection[str]
) -> tuple[Shape, str, bool]:
    """As much of the shape as can be read, since a running pod takes room whatever else is wrong with it."""
    spec, taken, stores = pod.spec, footprint(pod, managed), has_storage(pod) and not pod.finished
    final = not stores
    shape = _resources(taken, pod)
    try:
        if taken.problem:
            raise InvalidFieldError(taken.problem)
        if (too_large := _over_limits(pod)) and not spec.node_name:
            return replace(shape, extended=()), too_large, True
        shape = replace(shape, pod_rules=(rules_for_others if too_large else pod_rules)(pod, namespaces))
        final = final and not selects_namespaces(spec)
        if stores:
            shape = storage.with_use(shape, pod)
        if too_large:
            return shape, too_large, final
        if managed:
            shape = replace(shape, node_rules=node_rules(spec))
        if managed and stores:
            shape = storage.with_needs(shape, pod)
        if shape.share and (limit := gpu_limit(pod.metadata.annotations)):
            final = False
            sizes = gpu_size_selector(shape.share, limit, gpu_sizes)
            shape = replace(shape, node_rules=replace(shape.node_rules, gpu_sizes=sizes))
    except InvalidFieldError as error:
        return shape, str(error), final
    if spec.scheduling_gates:
        return shape, f"it is held by scheduling gate {spec.scheduling_gates[0].name}", final
    return shape, "", final


def _over_limits(pod: Pod) -> str:
    try:
        check_pod_limits(pod.metadata, pod.spec)
    except InvalidFieldError as error:
        return str(error)
    return ""


def _resources(taken: Footprint, pod: Pod) -> Shape:
    """A reservation pod's GPU and slot count through that GPU's users, and as its own while it terminates."""
    requests, terminating = taken.requests, pod.metadata.deletion_timestamp is not None
    del requests["pods"]
    return Shape(
        gpus=int(terminating) if taken.reserves else requests.pop(labels.GPU, 0),
        slots=int(terminating or not taken.reserves),
        cpu_milli=requests.pop("cpu", 0),
        memory_bytes=requests.pop("memory", 0),
        extended=tuple(sorted(item for item in requests.items() if item[1])),
        share=taken.share,
        priority=pod.spec.priority or 0,
    )


def _started_ms(pod: Pod) -> int:
    with suppress(KeyError, ValueError):
        return to_ms(datetime.fromisoformat(pod.metadata.annotations[labels.BOUND_AT]))
    return to_ms(pod.status.start_time) if pod.status.start_time else 0


@lru_cache(maxsize=4096)
def _shared_copy(shape: Shape) -> Shape:
    """Equal shapes become one object, which saves memory and makes comparing them quick.

    It is not for shapes with unbound claims, whose lists of free volumes would stay in memory.
    """
    return shape


@lru_cache(maxsize=4096)
def _queue_ref(annotation: str) -> QueueRef | None:
    pool, _, name = annotation.partition("/")
    return QueueRef(pool=pool, name=name) if name else None
