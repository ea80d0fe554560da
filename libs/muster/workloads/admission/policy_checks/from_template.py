"""Converts a pod template to a spec in the API's field names: the inverse of `muster.workloads.specs`.

The result is flat: its keys are dotted paths, such as `compute.cpuCoreLimit`. What Muster and Kubernetes add to a pod
by themselves is left out.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from muster.pipeline.accounting.sharing import gpu_share
from muster.proto import labels
from muster.proto.manifests import Manifest, ManifestMap, get
from muster.proto.units import (
    errors_at,
    format_milli,
    parse_decimal_milli,
    quantity_at,
)
from muster.workloads.admission import fractions, gpus
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate
from muster.workloads.admission.policy_checks.volumes import STORAGE, storage_of
from muster.workloads.masters import GPU_FIELDS
from muster.workloads.specs.fields import compact

# The fields whose value is the same on both sides, and where a manifest has each.
IN_CONTAINER = {key: key for key in ("image", "imagePullPolicy", "workingDir", "stdin", "tty")} | {
    "compute.cpuMemoryRequest": "resources.requests.memory",
    "compute.cpuMemoryLimit": "resources.limits.memory",
    "security.runAsUid": "securityContext.runAsUser",
    "security.runAsGid": "securityContext.runAsGroup",
    "security.runAsNonRoot": "securityContext.runAsNonRoot",
    "security.readOnlyRootFilesystem": "securityContext.readOnlyRootFilesystem",
    "security.allowPrivilegeEscalation": "securityContext.allowPrivilegeEscalation",
    "security.privileged": "securityContext.privileged",
    "security.capabilities": "securityContext.capabilities.add",
    "security.seccompProfileType": "securityContext.seccompProfile.type",
}
IN_POD = {
    "restartPolicy": "restartPolicy",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
    "nodeAffinityRequired": "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    "security.hostIpc": "hostIPC",
    "security.hostNetwork": "hostNetwork",
    "security.serviceAccount": "serviceAccountName",
}
CORES = {"compute.cpuCoreRequest": "resources.requests.cpu", "compute.cpuCoreLimit": "resources.limits.cpu"}
OWNER_LABELS = {"priorityClass": labels.PRIORITY_CLASS, "preemptibility": labels.PREEMPTIBILITY}
GPUS = tuple(f"compute.{name}" for name in GPU_FIELDS)
CONTAINER_LISTS = ("environmentVariables", "compute.extendedResources")
LISTS = (*CONTAINER_LISTS, *STORAGE, "tolerations", "imagePullSecrets", "labels", "annotations")

PROCESS_FIELDS = frozenset({"command", "args", "workingDir", "stdin", "tty"})
CONTAINER_FIELDS = frozenset({*IN_CONTAINER, *CORES, *CONTAINER_LISTS, *PROCESS_FIELDS})
OWNER_FIELDS = frozenset({*OWNER_LABELS, "nodePools"})
POD_FIELDS = CONTAINER_FIELDS | {
    *(*IN_POD, *GPUS, *LISTS),
    *("nodeType", "security.supplementalGroups", "compute.largeShmRequest", "createHomeDir"),
}

_OWN_VARIABLES = ("RUNAI_PROJECT", "RUNAI_JOB_NAME", labels.GPU_LIMIT_VARIABLE)
_OWN_TAGS = re.compile(
    r"(.*\.)?(muster\.dev|run\.ai|runai|kai\.scheduler|kubeflow\.org|knative\.dev)/.*"
    r"|(kubectl|deployment|batch|statefulset|apps)\.kubernetes\.io/.*"
    r"|runai-.*|gpu-(fraction.*|memory)|nvidia\.com/container\..*|project|priorityClassName|pod-group-name"
    r"|pod-template-hash|controller-uid|controller-revision-hash|job-name"
)
_OWN_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def container_spec(pod: RoleTemplate, container: ManifestMap) -> Manifest:
    flat = {field: get(container.data, path) for field, path in IN_CONTAINER.items()}
    for field, path in IN_CONTAINER.items():
        if flat[field] is None and field.startswith("security."):
            flat[field] = get(pod.template.spec.data, path)
        elif flat[field] is not None and field.startswith("compute."):
            flat[field] = str(flat[field])
    for field, path in CORES.items():
        if (cores := get(container.data, path)) is not None:
            flat[field] = quantity_at(str(cores), container.at(path), 1000) / 1000
    for field in ("command", "args"):
        if isinstance(words := container.data.get(field), list):
            flat[field] = shlex.join(_unescaped(str(word)) for word in words)
    flat["environmentVariables"] = list({each["name"]: each for each in _variables(container)}.values())
    amounts = {**container["resources"]["requests"].data, **container["resources"]["limits"].data}
    flat["compute.extendedResources"] = [
        {"resource": name, "quantity": str(quantity)}
        for name, quantity in amounts.items()
        if name not in ("cpu", "memory", labels.GPU) and not name.startswith(labels.MIG_PREFIX)
    ]
    return compact(**flat)


def pod_spec(pod: RoleTemplate) -> Manifest:
    """The pod's own fields, and those of its first container."""
    template, owner = pod.template, pod.owner["metadata"]
    spec, main = template.spec, template.containers[0]
    flat = {field: get(spec.data, path) for field, path in IN_POD.items()}
    account = flat["security.serviceAccount"] or spec.text("serviceAccount")
    flat["security.serviceAccount"] = account if account != "default" else None
    if isinstance(groups := get(spec.data, "securityContext.supplementalGroups"), list):
        flat["security.supplementalGroups"] = ",".join(map(str, groups))
    flat["nodeType"] = spec["nodeSelector"].text(labels.NODE_TYPE)
    flat["imagePullSecrets"] = [{"name": each.text("name")} for each in spec.list_of_maps("imagePullSecrets")]
    flat["tolerations"] = with_unique_names(list(_tolerations(spec)))
    for field, tags in (("labels", pod.labels), ("annotations", template.annotations)):
        flat[field] = [{"name": key, "value": value} for key, value in user_tags(tags).items()]
    for field, key in OWNER_LABELS.items():
        flat[field] = owner["labels"].text(key) or pod.labels.text(key)
    flat["priorityClass"] = flat["priorityClass"] or spec.text("priorityClassName")
    pools = owner["annotations"].text(labels.NODE_POOLS) or template.annotations.text(labels.NODE_POOLS)
    flat["nodePools"] = (pools or spec["nodeSelector"].text(labels.NODE_POOL)).replace(",", " ").split()
    flat["backoffLimit"] = pod.job.data.get("backoffLimit") if pod.job else None
    storage = {
        field: with_unique_names(items) if field in STORAGE else items for field, items in storage_of(template).items()
    }
    flat |= container_spec(pod, main) | storage | _gpus(pod) | pod.sizes
    if flat.get("createHomeDir"):
        flat["environmentVariables"] = [each for each in flat["environmentVariables"] if each["name"] != "HOME"]
    return compact(**flat)


def user_tags(tags: ManifestMap) -> dict[str, str]:
    return {key: value for key, value in tags.texts().items() if not _OWN_TAGS.fullmatch(key)}


def item_key(item: Manifest) -> object:
    """The value by which a policy identifies a list item."""
    return item.get("name") or item.get("resource") or item.get("id")


def with_unique_names(items: list[Manifest]) -> list[Manifest]:
    """Policies identify items by name, so a repeated name gets a suffix."""
    first: dict[str, int] = {}
    return [
        item if first.setdefault(item["name"], i) == i else item | {"name": f"{item['name']}#{i}"}
        for i, item in enumerate(items)
    ]


def _unescaped(text: str) -> str:
    return text.replace("$$", "$")


def _variables(container: ManifestMap) -> Iterator[Manifest]:
    for source in container.list_of_maps("envFrom"):
        field, key = ("secret", "secretRef") if source.data.get("secretRef") else ("configMap", "configMapRef")
        name = source[key].text("name")
        yield {"name": f"envFrom:{name}", field: {"name": name}}
    for variable in container.list_of_maps("env"):
        name, source = variable.text("name"), variable["valueFrom"]
        if (name in _OWN_VARIABLES and not source.data) or fractions.is_injected(variable):
            continue
        for field in ("secret", "configMap"):
            if reference := source[f"{field}KeyRef"].data:
                yield {"name": name, field: {"name": reference.get("name"), "key": reference.get("key")}}
                break
        else:
            if source.data:
                path = source["fieldRef"].text("fieldPath") or source["resourceFieldRef"].text("resource")
                yield {"name": name, "podFieldRef": {"path": path}}
            else:
                yield {"name": name, "value": _unescaped(variable.text("value"))}


def _tolerations(spec: ManifestMap) -> Iterator[Manifest]:
    for each in spec.list_of_maps("tolerations"):
        key, effect, seconds = each.text("key"), each.text("effect"), each.data.get("tolerationSeconds")
        if not (key in _OWN_TOLERATIONS and effect == "NoExecute" and seconds is not None):
            operator, value = each.text("operator") or "Equal", each.text("value")
            yield compact(
                name=key or "*", key=key, operator=operator, value=value, effect=effect or "Any", seconds=seconds
            )


def _gpus(pod: RoleTemplate) -> Manifest:
    """The pod's GPU fields, summed as Kubernetes does: an init container has ended before the next one starts."""
    template = pod.template
    # The first container's other accelerators are seen as its extended resources, and counted from there.
    requests = [r for r in gpus.requests_of(template) if r.has_own_field or r.container is not template.containers[0]]
    each = {(request.container.path, request.name): request for request in reversed(requests)}.values()
    starting, running, milli_by_container = [0], 0, Counter[str]()
    for request in each:
        milli_by_container[request.container.path] += request.milli
    for container in [*template.spec.list_of_maps("initContainers"), *template.spec.list_of_maps("containers")]:
        milli = milli_by_container[container.path]
        if ".initContainers[" in container.path and container.text("restartPolicy") != "Always":
            starting.append(running + milli)
        else:
            running += milli
    milli = max(running, *starting)
    if milli >= 1000:
        slices = sorted(request.name for request in each if request.name.startswith(labels.MIG_PREFIX))
        profile = slices[-1].removeprefix(labels.MIG_PREFIX) if slices else None
        return {"compute.gpuDevicesRequest": -(-milli // 1000), "compute.migProfile": profile}
    share_tags = gpus.share_annotations(template)
    with errors_at(template.metadata.path):
        share = gpu_share(share_tags | ({labels.GPU_FRACTION: format_milli(milli)} if milli else {}))
    if not share:
        declined = any(labels.GPU in container["resources"]["limits"].data for container in template.containers)
        return {"compute.gpuDevicesRequest": 0 if declined else None}
    flat: Manifest = {"compute.gpuDevicesRequest": share.devices}
    if share.memory_mib:
        flat |= {"compute.gpuRequestType": "memory", "compute.gpuMemoryRequest": f"{share.memory_mib}Mi"}
    else:
        flat |= {"compute.gpuRequestType": "portion", "compute.gpuPortionRequest": share.milli / 1000}
    holder = requests[0].container.text("name") if requests else gpus.fraction_container_name(template)
    if limit := gpus.limit_of(template, holder, share, []):
        is_portion = 0 < parse_decimal_milli(limit) <= 1000
        flat |= {"compute.gpuPortionLimit": float(limit)} if is_portion else {"compute.gpuMemoryLimit": limit}
    return flat
