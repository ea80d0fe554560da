"""Warnings for the workloads that a plan shows no pods of, or none with the GPUs that they ask for."""

from collections.abc import Container, Iterable, Iterator, Sequence

from muster.proto.k8s.pods import Pod
from muster.tools.manifests import Manifests
from muster.tools.manifests.gpu_requests import asks_for_gpus, pod_asks_for_gpus
from muster.workloads.kinds import ADAPTERS, POD_OWNER_KINDS, Workload

_DESCRIBE_OTHERS = tuple(kind for kind in ADAPTERS if kind not in POD_OWNER_KINDS)
"""Runtimes and other schedulers' PodGroups, which never own pods."""


def left_out(
    manifests: Manifests, workloads: Sequence[Workload], pods: Sequence[Pod], warned: Container[str]
) -> Iterator[str]:
    """`workloads` and `pods` include those that were made. `warned` are the UIDs that have a warning already."""
    owners = {each.metadata.uid: each for each in workloads}
    with_gpus = {pod.metadata.uid: pod for pod in pods if pod_asks_for_gpus(pod)}
    have_pods, have_gpus = _above(pods, owners), _above(with_gpus.values(), owners)
    for uid, each in owners.items():
        is_top = not (owner := each.metadata.controller) or owner.uid not in owners
        if not is_top or uid in warned or each.outcome or type(each) in _DESCRIBE_OTHERS:
            continue
        who, asks = f"{each.KIND.name} {each.metadata.key}", uid in manifests.gpu_workloads
        if uid not in have_pods and (asks or uid in manifests.written):
            yield f"{who}{' asks for GPUs but' * asks} is left out: {_why(each)}"
        elif asks and uid not in have_gpus:
            yield f"{who} asks for GPUs that none of its planned pods has: they are for later, or in a field not read"
    for pod in pods:
        if pod.metadata.uid not in with_gpus and asks_for_gpus(manifests.written.get(pod.metadata.uid)):
            yield f"Pod {pod.metadata.key} names GPUs outside its containers' resources.limits; it is planned without"


def _above(pods: Iterable[Pod], owners: dict[str, Workload]) -> set[str]:
    found: set[str] = set()
    for pod in pods:
        owner = pod.metadata.controller
        while owner and owner.uid in owners and owner.uid not in found:
            found.add(owner.uid)
            owner = owners[owner.uid].metadata.controller
    return found


def _why(workload: Workload) -> str:
    if workload.metadata.deletion_timestamp:
        return "it is being deleted"
    if workload.suspended:
        return "it is suspended or scaled to 0"
    if workload.IS_RECURRING:
        return "it runs on a schedule"
    if workload.KIND.name == "DaemonSet":
        return "no node suits it"
    return "the input has none of its pods, and plan makes none for it"
