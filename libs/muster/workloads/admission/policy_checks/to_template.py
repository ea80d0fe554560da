"""Writes a policy's defaults into a pod template. `specs` renders them, so they look as they would from the API."""

from zlib import crc32

import msgspec

from muster.proto import labels
from muster.proto.api.submission import CommonSpec
from muster.proto.manifests import Manifest, ManifestMap, get, nested, put
from muster.proto.units import InvalidFieldError, to_milli
from muster.workloads.admission import gpus
from muster.workloads.admission.policy_checks import from_template
from muster.workloads.admission.policy_checks.from_template import container_spec
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate
from muster.workloads.admission.templates import template_of
from muster.workloads.kinds.knative import MAX_SCALE
from muster.workloads.specs import SubmitContext
from muster.workloads.specs.pods import HOME, pod_of
from muster.workloads.specs.process import split_words

_GROUPS = "security.supplementalGroups"


def render(flat: Manifest, submit_context: SubmitContext) -> RoleTemplate:
    """A pod with these fields and no others. A claim that the API would create becomes an ephemeral volume."""
    try:
        spec = msgspec.convert(nested({"image": "none"} | flat), CommonSpec)
    except msgspec.ValidationError as error:
        raise InvalidFieldError(f"the policy adds what no workload can have: {error}") from None
    built = pod_of(spec, "policy", submit_context, "training")
    made = ManifestMap(built.template)
    unmade = {claim.name: claim.spec for claim in built.claims if claim.owned}
    for volume in made["spec"].list_of_maps("volumes"):
        if claim := unmade.get(volume["persistentVolumeClaim"].text("claimName")):
            del volume.data["persistentVolumeClaim"]
            volume.set("ephemeral", {"volumeClaimTemplate": {"spec": claim}})
    return RoleTemplate(template_of(made["metadata"], made["spec"]), made["metadata"]["labels"], made)


def add_list_items(made: RoleTemplate, pod: RoleTemplate, container: ManifestMap) -> None:
    """Add the items of a rendered pod's lists."""
    spec, source = pod.template.spec, made.template.containers[0]
    variables = {each["name"] for each in container_spec(made, source).get("environmentVariables", ())}
    _extend(container, "env", [each.data for each in source.list_of_maps("env") if each.text("name") in variables])
    for name, quantity in source["resources"]["limits"].data.items():
        container["resources"]["limits"].set(name, quantity)
    for key in ("tolerations", "imagePullSecrets"):
        _extend(spec, key, [each.data for each in made.template.spec.list_of_maps(key)])
    for tags, theirs in ((pod.labels, made.labels), (pod.template.annotations, made.template.annotations)):
        for key, value in from_template.user_tags(theirs).items():
            tags.set(key, value)
    if paths := [mount.text("mountPath").rstrip("/") for mount in source.list_of_maps("volumeMounts")]:
        for mount in container.list_of_maps("volumeMounts"):
            if (path := mount.text("mountPath").rstrip("/")) in paths:
                raise InvalidFieldError(f"{mount.at('mountPath')}: a policy mounts something at {path}; choose another")
        mounts = [mount for each in made.template.containers for mount in each.list_of_maps("volumeMounts")]
        init_containers = made.template.spec.list_of_maps("initContainers")
        volumes = made.template.spec.list_of_maps("volumes")
        for each in (*mounts, *init_containers, *volumes):
            each.data["name"] = f"policy-{crc32(paths[0].encode()):08x}-{each.text('name')}"
        _extend(container, "volumeMounts", [each.data for each in source.list_of_maps("volumeMounts")])
        _extend(spec, "volumes", [each.data for each in volumes])
        if init_containers:
            spec.set("initContainers", [each.data for each in (*init_containers, *spec.list_of_maps("initContainers"))])


def write(
    added: Manifest, flat: Manifest, pod: RoleTemplate, container: ManifestMap, submit_context: SubmitContext
) -> None:
    """Writes `added`: the fields, other than lists, that the policy added to `flat`."""
    spec = pod.template.spec
    for field, value in added.items():
        if field in from_template.IN_CONTAINER:
            put(container, from_template.IN_CONTAINER[field], value)
        elif field in from_template.IN_POD:
            put(spec, from_template.IN_POD[field], value)
        elif field in from_template.CORES:
            if value:
                put(container, from_template.CORES[field], f"{to_milli(value)}m")
        elif field in ("command", "args"):
            container.set(field, split_words(value, f"the policy's {field}", submit_context))
        elif field == "nodeType":
            spec["nodeSelector"].set(labels.NODE_TYPE, value)
        elif field == _GROUPS:
            path = "securityContext.supplementalGroups"
            put(spec, path, get(render({field: value}, submit_context).template.spec.data, path))
        elif field in ("compute.largeShmRequest", "createHomeDir") and value:
            _add_empty_dir(field, pod, container, submit_context)
    _write_workload_fields(added, pod)
    if added.keys() & from_template.GPUS:
        _write_gpus(flat, flat | added, pod, submit_context)


def _write_workload_fields(added: Manifest, pod: RoleTemplate) -> None:
    """The fields that are the workload's rather than a pod's."""
    owner = pod.owner["metadata"]
    for field, value in added.items():
        if field in from_template.OWNER_LABELS:
            owner["labels"].set(from_template.OWNER_LABELS[field], value)
        elif field == "nodePools":
            owner["annotations"].set(labels.NODE_POOLS, ",".join(value))
        elif field == "backoffLimit" and pod.job:
            pod.job.set(field, value)
        elif field == "autoscaling.maxReplicas":
            pod.template.annotations.set(MAX_SCALE[0], str(value))


def _add_empty_dir(field: str, pod: RoleTemplate, container: ManifestMap, submit_context: SubmitContext) -> None:
    """Mounts a home directory or a large `/dev/shm`, unless the workload has its own."""
    is_home = field == "createHomeDir"
    paths = [mount.text("mountPath").rstrip("/") for mount in container.list_of_maps("volumeMounts")]
    if is_home and any(each.text("name") == "HOME" for each in container.list_of_maps("env")):
        return
    if (HOME if is_home else "/dev/shm") not in paths:
        add_list_items(render({field: True}, submit_context), pod, container)


def _write_gpus(flat: Manifest, final: Manifest, pod: RoleTemplate, submit_context: SubmitContext) -> None:
    before, after = (
        render({key: each[key] for key in from_template.GPUS if key in each}, submit_context) for each in (flat, final)
    )
    if before.owner.data == after.owner.data:
        return
    template, source = pod.template, after.template.containers[0]
    requests = [request for request in gpus.requests_of(template) if request.has_own_field]
    container_name = requests[0].container.text("name") if requests else gpus.fraction_container_name(template)
    holder = template.container(container_name) or template.containers[0]
    for request in requests:
        del request.amounts.data[request.name]
    for name, quantity in source["resources"]["limits"].data.items():
        holder["resources"]["limits"].set(name, quantity)
    for key, value in after.template.annotations.data.items():
        template.annotations.set(key, value)
        if holder is not template.containers[0]:
            template.annotations.set(labels.GPU_CONTAINER, container_name)
    limit = [each.data for each in source.list_of_maps("env") if each.text("name") == labels.GPU_LIMIT_VARIABLE]
    if all(each.text("name") != labels.GPU_LIMIT_VARIABLE for each in holder.list_of_maps("env")):
        _extend(holder, "env", limit)


def _extend(section: ManifestMap, key: str, items: list[Manifest]) -> None:
    if items:
        section.set(key, [*(each.data for each in section.list_of_maps(key)), *items])
