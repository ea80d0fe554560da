"""Finds the pod and container that a request names, and checks that the caller may connect to it."""

from muster.api.assets.copies import copy_names
from muster.api.assets.lookup import usable_in
from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload, pods_of
from muster.api.submission.secrets import check_pod_secrets
from muster.api.web import Caller, ProblemError, Right
from muster.api.web.access import ADMINISTER
from muster.api.web.kube_objects import find
from muster.proto import labels
from muster.proto.k8s.containers import PodContainers
from muster.proto.k8s.meta import ObjectMeta
from muster.workloads.specs import NotAllowedError, SubmitContext

ACCESS = Right("workload-access", "create")
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


async def reread(cluster: Cluster, pod: ObjectMeta) -> PodContainers | None:
    """Reads the pod again. None if it is gone, even if another has its name."""
    found = await find(cluster.kube, PodContainers, pod.key)
    return found if found and found.metadata.uid == pod.uid else None


async def choose_pod(cluster: Cluster, workload: Workload, name: str) -> PodContainers | None:
    """The named pod, or else the leader if there is one. A name is only ever looked up among the workload's own."""
    for pod in await pods_of(cluster, workload):
        if name in ("", pod.metadata.name) and (found := await reread(cluster, pod.metadata)):
            return found
    if name:
        raise ProblemError(404, f"workload {workload.name} has no pod {name!r}")
    return None


async def pod_to_connect_to(cluster: Cluster, caller: Caller, workload: Workload, name: str) -> PodContainers:
    """A running pod that has no privilege or Secret beyond what the caller could have submitted."""
    if not (pod := await choose_pod(cluster, workload, name)):
        raise ProblemError(409, f"workload {workload.name} is {workload.phase} and has no pod")
    check_privileges(cluster, caller, pod)
    await _check_secrets(cluster, caller, workload, pod)
    if pod.finished or not any(pod.runs(each.name).state.running for each in pod.containers):
        raise ProblemError(409, why_not_running(pod, container_of(pod, "")))
    return pod


def check_privileges(cluster: Cluster, caller: Caller, pod: PodContainers) -> None:
    if caller.may(ADMINISTER, cluster.scope):
        return
    unit = cluster.org_units.project_of_namespace(pod.metadata.namespace)
    project = cluster.org_units.watch.projects.get(unit.name) if unit else None
    allowed = set(project.spec.allow) if project else set()
    beyond = sorted(_privileges(pod) - allowed)
    accounts = {"default", *(project.spec.service_accounts if project else ())}
    if not accounts & {"*", pod.spec.service_account_name}:
        beyond.append(f"the service account {pod.spec.service_account_name}")
    if beyond:
        raise ProblemError(
            403,
            f"pod {pod.metadata.name} has {', '.join(beyond)}, which its project does not allow;"
            " only a cluster administrator can connect to it",
        )


async def _check_secrets(cluster: Cluster, caller: Caller, workload: Workload, pod: PodContainers) -> None:
    if not pod.readable_secrets or caller.may(ADMINISTER, cluster.scope):
        return
    unit = cluster.org_units.project_of_namespace(pod.metadata.namespace)
    if not unit or not (project := cluster.org_units.watch.projects.get(unit.name)):
        message = "has a Secret and is in no project; only a cluster administrator can connect to it"
        raise ProblemError(403, f"pod {pod.metadata.name} {message}")
    context = SubmitContext(
        name=workload.name,
        project=unit.name,
        namespace=pod.metadata.namespace,
        submitter=caller.name,
        project_spec=project.spec,
        asset_copies=set(copy_names(usable_in(cluster, unit.scope)).values()),
    )
    try:
        await check_pod_secrets(cluster.kube, context, pod, workload.id)
    except NotAllowedError as error:
        raise ProblemError(403, f"cannot connect to {error}") from None


def container_of(pod: PodContainers, name: str) -> str:
    names = [container.name for container in pod.containers]
    if name and name not in names:
        raise ProblemError(404, f"pod {pod.metadata.name} has no container {name!r}; it has {', '.join(names)}")
    default = pod.metadata.annotations.get(DEFAULT_CONTAINER)
    return name or (default if default in names else names[0])


def why_not_running(pod: PodContainers, container: str) -> str:
    """A sentence that says why a container is not running."""
    name, state = pod.metadata.name, pod.runs(container).state
    if state.terminated:
        return f"container {container} of pod {name} has exited with code {state.terminated.exit_code}"
    if state.waiting:
        why = ": ".join(filter(None, (state.waiting.reason, state.waiting.message)))
        return f"container {container} of pod {name} is waiting: {why}"
    if pod.finished:
        return f"pod {name} has {pod.status.phase.lower()}"
    if pod.spec.node_name:
        return f"pod {name} is starting on {pod.spec.node_name}"
    why = next((each.message for each in pod.status.conditions if each.type == "PodScheduled"), "")
    return f"pod {name} is waiting for a node: {why}".removesuffix(": ")


def _privileges(pod: PodContainers) -> set[str]:
    """The pod's privileges, named as in a Project's `allow`. hostPID gives as much as `privileged`."""
    spec, contexts = pod.spec, [container.security_context for container in pod.containers]
    held = {
        # Admission itself mounts the MPS folder for a fraction.
        "hostPath": any(each.host_path and each.host_path.path != labels.MPS_FOLDER for each in spec.volumes),
        "hostNetwork": spec.host_network,
        "hostIpc": spec.host_ipc,
        "privileged": spec.host_pid or any(context.privileged for context in contexts),
        "capabilities": any(context.capabilities.add for context in contexts),
    }
    return {name for name, holds in held.items() if holds}
