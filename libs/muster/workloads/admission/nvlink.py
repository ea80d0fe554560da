"""Gives a distributed workload on NVLink nodes a claim on a ComputeDomain, which the workload-controller creates."""

from collections.abc import Collection

import msgspec

from muster.pipeline.gangs import options as fields
from muster.proto.gangs import Gang, Group, WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import ManifestMap
from muster.proto.uids import derived_uid
from muster.workloads.admission import options
from muster.workloads.admission.context import Context
from muster.workloads.admission.gpus import requests_of
from muster.workloads.admission.templates import Template
from muster.workloads.kinds import Workload

CLAIM = "muster-compute-domain"


def wants_domain(
    workload: ManifestMap, adapter: type[Workload], meta: ObjectMeta, templates: Collection[Template], context: Context
) -> bool:
    """Whether a workload that is being created is to have a domain."""
    if not context.compute_domains or not (with_gpus := [each for each in templates if _nvidia_containers(each)]):
        return False
    stated = fields.SchedulingOptions(*options.sources(meta, with_gpus[0]))
    if (clique_setting := stated.get(fields.CLIQUE, fields.clique)) == "None":
        return False
    try:
        distributed = msgspec.convert({"spec": workload["spec"].data}, adapter).has_multi_pod_gang
    except msgspec.ValidationError:
        return False  # The pod-grouper cannot read it either, and says why on its pods.
    return distributed and (clique_setting == "Required" or _first_pool_has_nvlink(meta, stated, context))


def domain_name(meta: ObjectMeta, nonce: str) -> str:
    suffix = derived_uid(f"ComputeDomain {nonce}", meta.namespace, meta.name)[:8]
    return f"{meta.name.replace('.', '-')[:40].rstrip('-')}-{suffix}"


def set_claims(templates: Collection[Template], domain: str) -> None:
    """Give each container with GPUs a claim on `domain`, in place of any that it was copied with."""
    for template in templates:
        containers = _nvidia_containers(template) if domain else []
        claim = {"name": CLAIM, "resourceClaimTemplateName": domain}
        _set_claim(template.spec, "resourceClaims", claim if containers else None)
        for container in template.containers:
            _set_claim(container["resources"], "claims", {"name": CLAIM} if container in containers else None)


def _nvidia_containers(template: Template) -> list[ManifestMap]:
    """The containers with NVIDIA's GPUs. Other accelerators have no NVLink."""
    return [request.container for request in requests_of(template) if request.name.startswith("nvidia.com/")]


def _set_claim(holder: ManifestMap, key: str, claim: dict[str, str] | None) -> None:
    written = [each.data for each in holder.list_of_maps(key)]
    wanted = [each for each in written if each.get("name") != CLAIM] + ([claim] if claim else [])
    if wanted != written:
        holder.set(key, wanted)


def _first_pool_has_nvlink(meta: ObjectMeta, stated: fields.SchedulingOptions, context: Context) -> bool:
    gang = Gang(
        id="",
        namespace=meta.namespace,
        name=meta.name,
        workload=WorkloadRef(api_version="", kind="", name=meta.name, uid=""),
        created_ms=0,
        groups=(Group(name=""),),
        queue=stated.get(fields.QUEUE, str) or "",
        fallback_queue=stated.fallback_queue(),
        pools=stated.get(fields.POOLS, fields.pool_names) or (),
    )
    queues = context.organisation.assign_queues(gang).queues
    return bool(queues) and context.organisation.pools[queues[0].pool].nvlink
