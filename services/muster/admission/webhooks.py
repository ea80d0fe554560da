"""Builds the list of webhooks: which requests the API server sends to Muster, and whether they fail without it.

No request matches two webhooks. Every field that the API server would default is written, so that what it stores
compares equal.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster.admission import conditions as cel
from muster.infra.kube import Manifest
from muster.pipeline.accounting import container_memory
from muster.pipeline.gangs.options import JUPYTERHUB_COMPONENT, JUPYTERHUB_SERVER
from muster.pipeline.queues.organisation import SYSTEM_NAMESPACES
from muster.proto import labels
from muster.proto.k8s.meta import Namespace, Object
from muster.proto.k8s.pods import MAX_GRACE_SECONDS, Pod
from muster.proto.resources import Asset, Department, NodePool, PodGroup, Project, Queue, Topology, WorkloadPolicy
from muster.workloads.admission.dispatch import DASK_AUTOSCALER
from muster.workloads.admission.gpus import SHARE_ANNOTATIONS
from muster.workloads.admission.options import CHECKED_ANNOTATIONS
from muster.workloads.admission.policy_checks.from_template import OWNER_LABELS
from muster.workloads.admission.protected_annotations import (
    PROTECTED_ON_NAMESPACES,
    PROTECTED_ON_OWNERS,
    PROTECTED_ON_POD_GROUPS,
    PROTECTED_ON_PODS,
)
from muster.workloads.kinds import POD_GROUP_KINDS, POD_OWNER_KINDS, RunaiJob, Workload, extra_owners
from muster.workloads.kinds.knative import INITIAL_SCALE, MAX_SCALE

CLOSED_TIMEOUT_SECONDS, OPEN_TIMEOUT_SECONDS = 10, 2

_FOREIGN_OWNERS = [adapter for adapter in POD_OWNER_KINDS if adapter is not RunaiJob]
_POLICY_LABELS = (
    labels.WORKLOAD_TYPE,
    labels.PRIORITY_CLASS,
    labels.PREEMPTIBILITY,
    JUPYTERHUB_SERVER,
    JUPYTERHUB_COMPONENT,
)
_SIZES = ("spec.replicas", "spec.parallelism", "spec.completions", "spec.backoffLimit")
_PROTECTED_CHANGED = cel.tags_changed("annotations", PROTECTED_ON_OWNERS)
_IN_PROJECT = {"key": labels.NAMESPACE_PROJECT, "operator": "Exists"}
_IN_NO_PROJECT = {"key": labels.NAMESPACE_PROJECT, "operator": "DoesNotExist"}
_ENFORCED = {"key": labels.NAMESPACE_ENFORCED, "operator": "In", "values": ["true"]}


class Scope(NamedTuple):
    scheduler_names: Sequence[str]
    own_namespace: str
    everywhere: bool
    """Whether the webhook is also called, failing open, in namespaces that have no label of Muster's yet."""
    max_grace_seconds: int = MAX_GRACE_SECONDS
    unknown_owners: Sequence[tuple[str, str]] = ()
    """The groups and resources that have no adapter, and whose labels the pod-grouper may read."""


class _Hook(NamedTuple):
    name: str
    rules: list[Manifest]
    conditions: dict[str, str]
    namespaces: Sequence[Manifest] = ()
    fail_closed: bool = True


def webhooks(scope: Scope, own_user: str, client_config: Manifest) -> list[Manifest]:
    by_user = cel.from_a_user(scope.own_namespace, own_user)
    hooks = [*_for_pods(scope, by_user), *_for_workloads(scope, by_user), *_for_resources(scope, by_user)]
    hooks += [*_for_groups(scope, by_user), *_for_grace_periods(scope)]
    hooks += [hook for adapter in extra_owners() for hook in _for_described(adapter, scope, by_user)]
    return [
        {
            "name": f"{hook.name}.muster.dev",
            "clientConfig": client_config,
            "rules": hook.rules,
            "namespaceSelector": {"matchExpressions": list(hook.namespaces)} if hook.namespaces else {},
            "objectSelector": {},
            "matchConditions": [{"name": name, "expression": text} for name, text in hook.conditions.items()],
            "failurePolicy": "Fail" if hook.fail_closed else "Ignore",
            "timeoutSeconds": CLOSED_TIMEOUT_SECONDS if hook.fail_closed else OPEN_TIMEOUT_SECONDS,
            "matchPolicy": "Equivalent",
            "reinvocationPolicy": "Never",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        for hook in hooks
    ]


def _for_pods(scope: Scope, by_user: str) -> list[_Hook]:
    """Every new pod is admitted, even one that Muster creates, since that holds a user's template."""
    touched = cel.any_of(
        cel.tags_changed("annotations", [*PROTECTED_ON_PODS, *SHARE_ANNOTATIONS]),
        _PROTECTED_CHANGED,
        cel.tags_changed("labels", labels.QUEUE_LABELS),
        cel.prefixed_tags_changed("labels", labels.GPU_GROUP),
        cel.prefixed_tags_changed("annotations", container_memory.PREFIX),
        # Its file is being applied again, which undoes what was done to it.
        *(cel.has_fractional_gpu(), cel.changed("spec.schedulerName"), cel.changed("spec.affinity")),
        cel.injected_fields_changed(),
        # What a policy may have a rule for.
        *(cel.changed(f"spec.{part}") for part in ("containers", "initContainers", "tolerations")),
        cel.tags_changed("labels", _POLICY_LABELS),
        cel.tags_changed("annotations", [labels.NODE_POOLS, labels.MAX_RUNTIME]),
        cel.changed("spec.terminationGracePeriodSeconds"),
    )
    ours = cel.names_scheduler(scope.scheduler_names, "(oldObject == null ? object : oldObject)", ["spec"])
    return _by_namespace("pods", [Pod], cel.new_or(f"{by_user} && ({touched})"), ours, scope, ["CREATE"])


def _for_workloads(scope: Scope, by_user: str) -> list[_Hook]:
    templates = [path for adapter in _FOREIGN_OWNERS for path in adapter.TEMPLATE_PATHS]
    specs = [path if path.endswith("podSpec") else f"{path}.spec" for path in templates]
    replicas = [f"{path.removesuffix('.template')}.replicas" for path in templates if path.endswith(".template")]
    watched = {*templates, *replicas, *(path for adapter in _FOREIGN_OWNERS for path in adapter.READMIT_ON_CHANGE)}
    watched.discard("spec.replicas")  # It matters only when it grows.
    # Muster's own resume is checked too.
    resized = cel.grew("spec.replicas"), cel.tags_changed("annotations", [*MAX_SCALE, *INITIAL_SCALE])
    touched = cel.new_or(
        *sorted(set(map(cel.changed, watched))),
        *resized,
        *_options_changed(),
        _owner_changed(by_user),
        cel.applied_to_fraction(templates),
    )
    of_deployment = (
        f'request.kind.kind == "ReplicaSet" && has(object.metadata.ownerReferences) && {cel.from_kubernetes()}'
    )
    ours = cel.names_scheduler(scope.scheduler_names, "object", [*specs, "spec"])  # Volcano's and NIM's is in `spec`.
    return _by_namespace(
        "workloads", _FOREIGN_OWNERS, f"!({of_deployment}) && ({touched})", ours, scope, ["CREATE", "UPDATE"]
    )


def _for_described(adapter: type[Workload], scope: Scope, by_user: str) -> list[_Hook]:
    """A field such as `spec.replicas` may hold anything in such a kind, so `spec` is compared whole."""
    touched = cel.new_or(
        cel.changed("spec"),
        *_options_changed(),
        _owner_changed(by_user, sizes=()),
        cel.applied_to_fraction(adapter.TEMPLATE_PATHS),
    )
    specs = [f"{path}.spec" for path in adapter.TEMPLATE_PATHS]
    ours = cel.names_scheduler(scope.scheduler_names, "object", specs) or "false"
    name = f"{adapter.KIND.plural}.{adapter.KIND.group}"
    return _by_namespace(name, [adapter], touched, ours, scope, ["CREATE", "UPDATE"])


def _by_namespace(
    name: str, kinds: Sequence[type[Object]], touched: str, ours: str, scope: Scope, elsewhere: list[str]
) -> list[_Hook]:
    """Three webhooks, matched in order. The second may set Muster's scheduler, and a namespace may get its label."""
    rules, usual = _rules(kinds, ["CREATE", "UPDATE"]), _not_system(scope)
    others = _outside_projects(scope)
    return [
        _Hook(f"named-{name}", rules, {"touched": touched, "ours": ours}, [usual, _IN_NO_PROJECT]),
        _Hook(f"other-{name}", _rules(kinds, elsewhere), {"touched": touched, "other": f"!({ours})"}, others, False),
        _Hook(f"project-{name}", rules, {"touched": touched}, [usual, _IN_PROJECT]),
    ]


def _for_resources(scope: Scope, by_user: str) -> list[_Hook]:
    writes, spec = ["CREATE", "UPDATE"], cel.changed("spec")
    units = _rules([Project, Department, NodePool, Queue, Topology], writes)
    units += _rules([WorkloadPolicy, Asset], writes) + _rules([Project, Asset], ["DELETE"])
    additions = _updates_of(Pod, "pods/ephemeralcontainers", "pods/resize")
    protected = [cel.tags_changed(part, PROTECTED_ON_POD_GROUPS) for part in ("labels", "annotations")]
    label = f'.metadata.?labels[?"{labels.NAMESPACE_PROJECT}"]'
    annotated = cel.tags_changed("annotations", PROTECTED_ON_NAMESPACES)
    relabelled = f"oldObject == null ? object{label}.hasValue() : object{label} != oldObject{label} || {annotated}"
    owner_changed = _owner_changed(by_user)
    job = cel.new_or(
        cel.changed("spec.template"),
        cel.changed("spec.distributedTraining"),
        *_options_changed(),
        owner_changed,
        cel.applied_to_fraction(RunaiJob.TEMPLATE_PATHS),
    )
    group = cel.new_or(spec, *protected, *_options_changed(), cel.tags_changed("labels", _POLICY_LABELS))
    usual = [_not_system(scope)]
    return [
        _Hook("resources", units, {"touched": cel.new_or(spec, cel.tags_changed("labels", [labels.QUEUE_POOL]))}),
        _Hook("runai-jobs", _rules([RunaiJob], writes), {"touched": job}),
        *_for_scaling(scope, by_user),
        _Hook("running-pods", additions, {"by-user": by_user}, [*usual, _IN_PROJECT]),
        _Hook("pod-groups", _rules([PodGroup], writes), {"by-user": by_user, "touched": group}, usual),
        _Hook("namespaces", _rules([Namespace], writes), {"by-user": by_user, "touched": relabelled}, usual),
    ]


def _for_groups(scope: Scope, by_user: str) -> list[_Hook]:
    """For other objects that set pods' priority, pools or number. Only policies apply to them."""
    writes, in_projects = ["CREATE", "UPDATE"], [_not_system(scope), _IN_PROJECT]
    retagged = cel.tags_changed("labels", _POLICY_LABELS), cel.tags_changed("annotations", [labels.NODE_POOLS])
    known = [(each.group, each.plural) for each in (*(adapter.KIND for adapter in POD_GROUP_KINDS), DASK_AUTOSCALER)]
    changed = {"by-user": by_user, "touched": cel.new_or(cel.changed("spec"), *retagged)}
    hooks = [_Hook("other-groups", _rules_for(known, writes), changed, in_projects)]
    if scope.unknown_owners:
        has_pools = cel.has_tag("annotations", [labels.NODE_POOLS])
        tagged = cel.any_of(cel.has_tag("labels", list(OWNER_LABELS.values())), has_pools)
        conditions = {"by-user": by_user, "tagged": tagged, "touched": cel.new_or(*retagged)}
        rules = [rule | {"scope": "Namespaced"} for each in scope.unknown_owners for rule in _rules_for([each], writes)]
        hooks.append(_Hook("unknown-owners", rules, conditions, in_projects))
    return hooks


def _for_grace_periods(scope: Scope) -> list[_Hook]:
    """A deletion or eviction can set another grace period. An Eviction does not show its pod's scheduler."""
    too_long = f".?gracePeriodSeconds.orValue(0) > {scope.max_grace_seconds}"
    ours = cel.any_of("oldObject == null", cel.names_scheduler(scope.scheduler_names, "oldObject", ["spec"]))
    deleting = {"too-long": f"has(request.options) && dyn(request.options){too_long}", "ours": ours}
    evicting, usual = {"too-long": f"object.?deleteOptions{too_long}"}, [_not_system(scope)]
    return [
        _Hook("pod-deletions", _rules([Pod], ["DELETE"]), deleting, usual),
        _Hook("evictions", _rules_for([("", "pods/eviction")], ["CREATE"]), evicting, [*usual, _IN_PROJECT]),
    ]


def scalable_kinds() -> list[type[Workload]]:
    """Those that may have a `scale` subresource."""
    return [*(adapter for adapter in POD_OWNER_KINDS if adapter.SCALE_PATH), *extra_owners()]


def _for_scaling(scope: Scope, by_user: str) -> list[_Hook]:
    """Outside projects no policy holds, so only a workload that Muster may have stopped matters."""
    rules = [rule for each in scalable_kinds() for rule in _updates_of(each, f"{each.KIND.plural}/scale")]
    grew = {"by-user": by_user, "touched": cel.grew("spec.replicas")}
    from_zero = grew | {"stopped": "oldObject.?spec.?replicas.orValue(0) == 0"}
    return [
        _Hook("scaling", rules, grew, [_not_system(scope), _IN_PROJECT]),
        _Hook("other-scaling", rules, from_zero, _outside_projects(scope), False),
    ]


def _outside_projects(scope: Scope) -> list[Manifest]:
    return [_not_system(scope), _IN_NO_PROJECT, *([] if scope.everywhere else [_ENFORCED])]


def _owner_changed(by_user: str, sizes: Sequence[str] = _SIZES) -> str:
    changes = cel.any_of(_PROTECTED_CHANGED, cel.tags_changed("labels", _POLICY_LABELS), *map(cel.grew, sizes))
    stopped = f'oldObject.metadata.?annotations[?"{labels.STOP_REASON}"].hasValue()'
    restarted = cel.any_of(*map(cel.changed, ("spec", "metadata.annotations", "metadata.ownerReferences")))
    waits = f'oldObject.metadata.?annotations[?"{labels.WAITS_FOR_QUOTA}"].hasValue()'
    return f"{by_user} && ({changes} || {waits} || {stopped} && ({restarted}))"


def _options_changed() -> list[str]:
    return [
        cel.tags_changed("labels", labels.QUEUE_LABELS),
        cel.tags_changed("annotations", [labels.COMPUTE_DOMAIN, *CHECKED_ANNOTATIONS]),
    ]


def _not_system(scope: Scope) -> Manifest:
    names = SYSTEM_NAMESPACES | {scope.own_namespace, "kube-system", "kube-public", "kube-node-lease"}
    return {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": sorted(names)}


def _updates_of(in_group: type[Object], *subresources: str) -> list[Manifest]:
    return [rule | {"resources": list(subresources)} for rule in _rules([in_group], ["UPDATE"])]


def _rules(kinds: Iterable[type[Object]], operations: list[str]) -> list[Manifest]:
    return _rules_for([(each.KIND.group, each.KIND.plural) for each in kinds], operations)


def _rules_for(resources: Iterable[tuple[str, str]], operations: list[str]) -> list[Manifest]:
    plurals = defaultdict(list)
    for group, plural in resources:
        plurals[group].append(plural)
    return [
        {"apiGroups": [group], "apiVersions": ["*"], "resources": names, "operations": operations, "scope": "*"}
        for group, names in plurals.items()
    ]
