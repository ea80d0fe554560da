"""The loader, which takes manifests through admission, grouping and queueing into an engine `Cluster`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from muster.engine import Cluster
from muster.engine.inputs import KINDS, Feed
from muster.pipeline.gangs import Grouper, GrouperInput
from muster.pipeline.queues import Organisation
from muster.proto.k8s.devices import ResourceClaim
from muster.proto.k8s.meta import Namespace, Object
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PodDisruptionBudget, PriorityClass
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim
from muster.proto.labels import NODE_CLIQUE, NODE_POOL
from muster.proto.resources import Asset, Department, NodePool, PodGroup, Project, Queue, Topology, WorkloadPolicy
from muster.proto.units import InvalidFieldError
from muster.tools.manifests import ManifestError, Manifests
from muster.tools.plan import api_server
from muster.tools.plan.budgets import set_missing_statuses
from muster.tools.plan.controllers import StartOrder, set_creation_times, with_condition_taints
from muster.tools.plan.daemon_pods import bind_daemon_pods
from muster.tools.plan.expansion import Expansion
from muster.tools.plan.resource_quotas import QuotaAdmission
from muster.tools.plan.volume_binding import VolumeBinding
from muster.workloads import assets
from muster.workloads.admission import Context, PolicySet
from muster.workloads.admission.policy_checks import definitions
from muster.workloads.kinds import REGISTRY


@dataclass
class Loaded:
    cluster: Cluster
    pods: list[Pod]
    warnings: list[str]
    refused: list[tuple[Pod, str]]
    quotas: QuotaAdmission
    order: StartOrder
    """Holds back those of `pods` that are not in `cluster` yet."""
    update: Callable[[list[Pod], list[Pod]], None]
    """Takes the pods that have been bound, and those that are made in turn."""


def load(
    manifests: Manifests, scheduler_names: Sequence[str], now_ms: int, *, restrict_scheduling: bool = False
) -> Loaded:
    """Raises `ManifestError` for an object that cannot be used and is not a workload, which would get a reason."""
    labelled = {pool for node in manifests.of(Node) if (pool := node.metadata.labels.get(NODE_POOL))}
    cliques = [node.metadata.labels for node in manifests.of(Node) if NODE_CLIQUE in node.metadata.labels]
    organisation = Organisation(
        manifests.of(Project), manifests.of(Department), manifests.of(Queue), manifests.of(NodePool), labelled, cliques
    )
    context = Context(
        organisation=organisation,
        scheduler_names=tuple(scheduler_names),
        restrict_scheduling=restrict_scheduling,
        namespace_labels={each.metadata.name: each.metadata.labels for each in manifests.of(Namespace)},
        namespace_annotations={each.metadata.name: each.metadata.annotations for each in manifests.of(Namespace)},
        topologies={each.metadata.name: each for each in manifests.of(Topology)},
    )
    server = api_server.ApiServer([obj for kind in api_server.KINDS for obj in manifests.of(kind)])
    expansion = Expansion(manifests, server, context, with_policies=_with_policies(context, manifests))
    bind_daemon_pods(expansion.pods, manifests.of(Node), scheduler_names)
    set_creation_times([*expansion.workloads, *expansion.pods], manifests.written, now_ms)
    order = StartOrder(expansion.sequences)
    held = order.held()
    pods = [pod for pod in expansion.pods if pod.metadata.uid not in held]
    cluster = Cluster()
    cluster.set_pools(organisation.pools)
    grouper = Grouper(scheduler_names, REGISTRY, now_ms=now_ms)
    quotas = QuotaAdmission(manifests)

    def admit(known: Sequence[GrouperInput], new: list[Pod]) -> list[Pod]:
        """Put the gangs that change in the cluster, and return those of the new pods that ResourceQuotas allow."""
        for obj in (*known, *new):
            grouper.put(obj)
        gangs = list(filter(None, grouper.changes().values()))
        for gang in gangs:
            cluster.put_gang(organisation.assign_queues(gang))
        return quotas.admit(new, gangs)

    pods = admit([*manifests.of(PriorityClass), *manifests.of(PodGroup), *expansion.workloads], pods)
    owners = {each.metadata.uid: each for each in expansion.workloads}
    set_missing_statuses(manifests.of(PodDisruptionBudget), pods, owners)
    made: dict[type[Object], Sequence[Object]] = {Pod: pods, ResourceClaim: expansion.claims}
    made[Node] = list(map(with_condition_taints, manifests.of(Node)))
    storage = VolumeBinding(manifests, expansion.volume_claims.values())
    made[PersistentVolumeClaim], made[PersistentVolume] = storage.claims, storage.volumes
    feed = Feed(cluster, scheduler_names, now_ms)
    try:
        for kind in KINDS:
            for obj in made.get(kind, manifests.of(kind)):
                feed.put(obj)
        feed.settle()
    except InvalidFieldError as error:
        raise ManifestError(str(error)) from None

    def update(bound: list[Pod], new: list[Pod]) -> None:
        for pod in admit(bound, new):
            feed.put(pod)
        feed.settle()

    nothing = [] if expansion.pods or expansion.refused else ["the input has no pods or workloads to plan"]
    scopes = [(each.department_name, each.metadata.name) for each in manifests.of(Project)]
    scopes += [(each.metadata.name, "") for each in manifests.of(Department)]
    unused = (
        f"WorkloadPolicy {policy.metadata.name} applies to nothing: the input has no {policy.spec.scope}"
        for policy in manifests.of(WorkloadPolicy)
        if policy.spec.scope.name and not any(policy.spec.scope.covers(*each) for each in scopes)
    )
    warnings = [*manifests.warnings, *expansion.warnings, *organisation.problems, *unused, *nothing]
    return Loaded(cluster, expansion.pods, warnings, expansion.refused, quotas, order, update)


def _with_policies(context: Context, manifests: Manifests) -> Context:
    policies: dict[str, WorkloadPolicy] = {}
    policy_set = PolicySet(policies, {each.metadata.name: each for each in manifests.of(Asset)})
    context = replace(
        context, projects={each.metadata.name: each for each in manifests.of(Project)}, policy_set=policy_set
    )
    saved: list[Asset | WorkloadPolicy] = [*manifests.of(Asset), *manifests.of(WorkloadPolicy)]
    for each in saved:
        try:
            if isinstance(each, Asset):
                assets.validate(each)
            else:
                definitions.check_policy(each, context)
                policies[each.metadata.name] = each
        except InvalidFieldError as error:
            raise ManifestError(f"{each.KIND.name} {each.metadata.name}: {error}") from None
    return context
