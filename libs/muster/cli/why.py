"""`muster why`: ask Kubernetes how a workload stands."""

from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.errors import fail
from muster.cli.options import KubeconfigOption, Output, OutputOption, find_kubeconfig, scheduler_names

if TYPE_CHECKING:
    from muster.cli.standing import Standing


def why(
    workload: Annotated[str, typer.Argument(help="The name of a workload, PodGroup or pod, or KIND/NAME.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Default: the current context's.")] = "",
    kubeconfig: KubeconfigOption = "",
    output: OutputOption = Output.TEXT,
) -> None:
    """Say why a workload waits and what would start it, or where it runs."""
    import asyncio

    import msgspec

    from muster.cli.standing import NotFoundError, describe
    from muster.kube import ApiError, ConfigError

    try:
        standing = asyncio.run(_ask(find_kubeconfig(kubeconfig), namespace, workload))
    except (ApiError, ConfigError, NotFoundError) as error:
        fail(error)
    typer.echo(msgspec.json.format(msgspec.json.encode(standing)) if output == Output.JSON else describe(standing))


async def _ask(kubeconfig: str, namespace: str, workload: str) -> "Standing":
    from kubernetes_asyncio.config.kube_config import list_kube_config_contexts

    from muster.cli.standing import kind_called, standing_of
    from muster.kinds import Job, RunaiJob, Workload
    from muster.kube import ApiError, Client
    from muster.offline.owners import list_workloads, read_owners
    from muster.proto.k8s.pods import Pod
    from muster.proto.resources import PodGroup

    async with Client(kubeconfig, timeout_seconds=15) as kube:
        _, current = list_kube_config_contexts(kubeconfig)
        namespace = namespace or (current["context"].get("namespace") if current else "") or "default"
        try:
            pod_groups = await kube.list(PodGroup, namespace)
        except ApiError as error:
            if error.status == 404:
                fail("Muster is not installed in this cluster: it has no PodGroups")
            raise
        pods, workloads = await kube.list(Pod, namespace), []
        for kind in dict.fromkeys([RunaiJob, Job, kind_called(workload)]):
            if kind and issubclass(kind, Workload):
                workloads += await list_workloads(kube, kind.KIND.api_version, kind.KIND.name, namespace)
        workloads += await read_owners(kube, namespace, [*workloads, *pods], scheduler_names())
    return standing_of(workload, namespace, [*workloads, *pod_groups, *pods], scheduler_names())
