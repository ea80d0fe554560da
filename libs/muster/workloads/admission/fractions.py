"""Injects the environment variables and mounts that tell a fraction's container which GPU it has.

A pod's spec is fixed before a GPU is chosen, so the variables refer, through the downward API, to annotations that the
Binding adds later.
"""

from collections.abc import Collection, Mapping

from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Manifest, ManifestMap
from muster.workloads.admission.context import Context
from muster.workloads.admission.gpus import fraction_container_name
from muster.workloads.admission.templates import Template
from muster.workloads.specs.process import VISIBLE_DEVICES

MPS_PIPES = "CUDA_MPS_PIPE_DIRECTORY"
MPS_VOLUME = "muster-mps"

_VARIABLES = {
    VISIBLE_DEVICES: labels.BOUND_GPU_UUIDS,
    "RUNAI_NUM_OF_GPUS": labels.BOUND_GPU_PORTION,
    "GPU_PORTION": labels.BOUND_GPU_PORTION,
    "MUSTER_GPU_MEMORY_REQUEST_MIB": labels.BOUND_GPU_REQUEST,
    "MUSTER_GPU_MEMORY_LIMIT_MIB": labels.BOUND_GPU_LIMIT,
}
_MPS_VARIABLES = {
    "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": labels.BOUND_MPS_MEMORY,
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": labels.BOUND_MPS_THREADS,
}


def inject(template: Template, meta: ObjectMeta, context: Context) -> None:
    holder = template.container(fraction_container_name(template))
    for container in template.containers:
        if container is not holder:  # CUDA images ask for every GPU of the node.
            _prepend(container, "env", [{"name": VISIBLE_DEVICES, "value": "void"}])
    if holder is None:
        return
    variables = _from_annotations(_VARIABLES)
    if _may_use_mps(template, meta, context):
        variables += [*_from_annotations(_MPS_VARIABLES), {"name": MPS_PIPES, "value": labels.MPS_FOLDER}]
        folder = {"path": labels.MPS_FOLDER, "type": "DirectoryOrCreate"}
        _prepend(template.spec, "volumes", [{"name": MPS_VOLUME, "hostPath": folder}])
        _prepend(holder, "volumeMounts", [{"name": MPS_VOLUME, "mountPath": labels.MPS_FOLDER}])
    _prepend(holder, "env", variables)
    if context.fraction_runtime_class and not template.spec.text("runtimeClassName"):
        template.spec.set("runtimeClassName", context.fraction_runtime_class)


def restore_injected(template: Template, before: Template) -> None:
    """Restores what `inject` added, which applying the pod's file again removes or reorders."""
    earlier = {container.text("name"): container for container in before.containers}
    for container in template.containers:
        if stored := earlier.get(container.text("name")):
            _restore(container, stored, "env", {*_VARIABLES, *_MPS_VARIABLES, MPS_PIPES})
            _restore(container, stored, "volumeMounts", {MPS_VOLUME})
    _restore(template.spec, before.spec, "volumes", {MPS_VOLUME})
    if not template.spec.text("runtimeClassName") and (runtime := before.spec.text("runtimeClassName")):
        template.spec.set("runtimeClassName", runtime)


def check_copy(template: Template, has_whole_gpus: bool, warnings: list[str]) -> None:
    """Handles a pod that asks for no fraction but has a fraction's variables, as a copy by `kubectl debug` does."""
    for container in template.containers:
        variables = container.list_of_maps("env")
        references = (each for each in variables if "valueFrom" in each.data and is_injected(each))
        if not any(each.data["name"] == VISIBLE_DEVICES for each in references):
            continue
        if has_whole_gpus:  # An empty NVIDIA_VISIBLE_DEVICES would hide them.
            container.set("env", [each.data for each in variables if not is_injected(each)])
        else:
            warnings.append(
                f"this pod gets no GPU: it is a copy of one with part of a GPU, but lacks the annotation "
                f"{labels.GPU_FRACTION} or {labels.GPU_MEMORY}; add that, or give kubectl debug --keep-annotations"
            )


def is_injected(variable: ManifestMap) -> bool:
    """Whether this variable is exactly one that `inject` sets."""
    fixed = [{"name": VISIBLE_DEVICES, "value": "void"}, {"name": MPS_PIPES, "value": labels.MPS_FOLDER}]
    return variable.data in fixed or variable.data in _from_annotations(_VARIABLES | _MPS_VARIABLES)


def _may_use_mps(template: Template, meta: ObjectMeta, context: Context) -> bool:
    """Whether the pod could run in an MPS pool. Only a bare pod's queue and pools count: an owner may name others."""
    queue, pool_names = context.organisation.project_of(meta.namespace), list[str]()
    if not meta.controller and labels.POD_GROUP not in meta.annotations:
        queue = queue or next(filter(None, map(meta.labels.get, labels.QUEUE_LABELS)), None)
        pool_names = meta.annotations.get(labels.NODE_POOLS, "").replace(",", " ").split()
        if not pool_names and (project := context.projects.get(queue or "")):
            pool_names = [entry.name for entry in project.spec.node_pools] or [labels.DEFAULT_POOL]
    if selected := template.spec["nodeSelector"].text(labels.NODE_POOL):
        pool_names = [selected]
    known = queue in context.queue_names
    return any(
        (not pool_names or pool.name in pool_names) and (not known or any(each.name == queue for each in pool.queues))
        for pool in context.organisation.pools.values()
        if pool.gpu_sharing == "mps"
    )


def _from_annotations(variables: Mapping[str, str]) -> list[Manifest]:
    return [
        {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{key}']"}}}
        for name, key in variables.items()
    ]


def _prepend(section: ManifestMap, key: str, ours: list[Manifest]) -> None:
    """Replaces the items of the same name. Ours come first, so that the user's variables can refer to them."""
    section.set(key, ours + _other_items(section, key, {each["name"] for each in ours}))


def _restore(section: ManifestMap, stored: ManifestMap, key: str, ours: Collection[str]) -> None:
    if key in stored.data and _other_items(section, key, ours) == _other_items(stored, key, ours):
        section.set(key, stored.data[key])


def _other_items(section: ManifestMap, key: str, names: Collection[str]) -> list[Manifest]:
    return [each.data for each in section.list_of_maps(key) if each.text("name") not in names]
