"""Builds the `SubmitContext` of a request from the caller, the project and the cluster."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from muster.api.assets.copies import copy_names
from muster.api.assets.lookup import usable_in
from muster.api.assets.volumes import VOLUME
from muster.api.submission.secrets import with_labelled_secrets
from muster.api.web import Call, OrgUnit, ProblemError
from muster.infra.kube import Client, Manifest
from muster.proto.api.submission_parts import HostPathMount, NfsMount
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.policy import PriorityClass
from muster.proto.resources.assets import Asset
from muster.workloads.specs import SubmitContext
from muster.workloads.specs.nfs import Export

M = TypeVar("M")

SERVICE = Kind("v1", "Service", "services", namespaced=True)
_NFS_DRIVER = "nfs.csi.k8s.io"


async def submit_context_of(call: Call, project: OrgUnit, name: str) -> SubmitContext:
    org_units, kube = call.cluster.org_units, call.cluster.kube

    def namespace_now() -> str:
        found = org_units.watch.projects.get(project.name)
        return found.status.namespace if found else ""

    await org_units.wait_until(namespace_now)  # The project may have been made a moment ago.
    if not (namespace := namespace_now()) or org_units.project_of_namespace(namespace) != project:
        raise ProblemError(409, f"project {project.name} has no namespace; its status says why")
    project_spec = org_units.watch.projects[project.name].spec
    classes, services = await asyncio.gather(kube.list(PriorityClass), kube.list(SERVICE, namespace))
    usable = usable_in(call.cluster, project.scope)
    exports = _approved(usable.values(), "nfs", NfsMount)
    return SubmitContext(
        name=name,
        project=project.name,
        namespace=namespace,
        submitter=call.caller.name,
        project_spec=project_spec,
        administrator=call.by_administrator,
        pools=org_units.watch.current.pools.keys(),
        priorities={each.metadata.name: each.value for each in classes},
        selectors={each["metadata"]["name"]: each["spec"].get("selector") or {} for each in services},
        scheduler=call.api.settings.scheduler_names[0],
        git_image=call.api.settings.git_image,
        s3_image=call.api.settings.s3_image,
        asset_copies=set(copy_names(usable).values()),
        host_paths=list(_approved(usable.values(), "hostPath", HostPathMount)),
        own_exports=[Export(each.server or "", each.path or "", each.read_only is not False) for each in exports],
    )


async def with_request_lookups(kube: Client, context: SubmitContext, request: dict[str, Any]) -> SubmitContext:
    """Adds the request's Secrets and, if it mounts NFS, the exports of PersistentVolumes. Raises `NotAllowedError`."""
    context = await with_labelled_secrets(kube, context, request)
    if not any(((request.get(spec) or {}).get("storage") or {}).get("nfs") for spec in ("spec", "masterSpec")):
        return context
    own, others = [*context.own_exports], list[Export]()
    for volume in await kube.list(VOLUME):
        if (claim := volume["spec"].get("claimRef")) and (export := _export_of(volume["spec"])):
            (own if claim.get("namespace") == context.namespace else others).append(export)
    return replace(context, own_exports=own, others_exports=others)


def _approved(assets: Iterable[Asset], kind: str, mount: type[M]) -> Iterator[M]:
    """The data sources of one kind that a cluster administrator saved."""
    for asset in assets:
        if asset.spec.kind == kind and asset.spec.vouched:
            with suppress(msgspec.ValidationError):
                yield msgspec.convert(asset.spec.definition, mount)


def _export_of(spec: Manifest) -> Export | None:
    if nfs := spec.get("nfs"):
        return Export(nfs["server"], nfs["path"], bool(nfs.get("readOnly")))
    if (csi := spec.get("csi") or {}).get("driver") != _NFS_DRIVER:
        return None
    attributes = {key.lower(): value for key, value in (csi.get("volumeAttributes") or {}).items()}
    path = f"{attributes.get('share', '')}/{attributes.get('subdir', '')}"
    return Export(attributes.get("server", ""), path, bool(csi.get("readOnly")))
