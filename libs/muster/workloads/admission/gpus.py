"""Reads and validates a pod's GPU requests, and rewrites a fractional `nvidia.com/gpu` as an annotation.

Kubernetes refuses a fraction of an extended resource.
"""

import re
from typing import NamedTuple

from muster.pipeline.accounting import container_memory
from muster.pipeline.accounting.accelerators import gpu_milli_of
from muster.pipeline.accounting.sharing import GpuShare, gpu_container, gpu_limit, gpu_share
from muster.proto import labels
from muster.proto.manifests import ManifestMap
from muster.proto.units import (
    InvalidFieldError,
    errors_at,
    format_milli,
    parse_decimal_milli,
    quantity_at,
    quantity_or_zero,
)
from muster.workloads.admission.templates import Template

SHARE_ANNOTATIONS = (labels.GPU_FRACTION, labels.GPU_MEMORY, labels.GPU_DEVICES, labels.GPU_CONTAINER)
_MIB = 2**20
_LIMIT = re.compile(r"gpu-(?:fraction|memory)\.limit|kai\.scheduler/container\.(.+)\.gpu-memory\.portion\.limit")
"""KAI's annotations for a limit, apart from the one that `container_memory` reads."""


class GpuRequest(NamedTuple):
    """GPUs, MIG slices or other accelerators in a container's limits or requests."""

    container: ManifestMap
    amounts: ManifestMap
    name: str
    milli: int

    @property
    def path(self) -> str:
        return f"{self.amounts.path}[{self.name}]"

    @property
    def has_own_field(self) -> bool:
        """Whether the API's spec has a field for it. Other accelerators are extended resources there."""
        return self.name == labels.GPU or self.name.startswith(labels.MIG_PREFIX)


class PodGpus(NamedTuple):
    whole: list[GpuRequest]
    share: GpuShare | None
    limit: str
    """What the container with the share may grow to, as written."""

    @property
    def wanted(self) -> bool:
        return bool(self.whole or self.share)


def requests_of(template: Template) -> list[GpuRequest]:
    found = []
    for container in template.containers:
        resources = container["resources"]
        for amounts in (resources["limits"], resources["requests"]):
            for name in amounts.data:
                where = f"{amounts.path}[{name}]"
                if gpu_milli_of(name) and (milli := quantity_at(str(amounts.data[name] or 0), where, 1000)):
                    found.append(GpuRequest(container, amounts, name, milli))
    return found


def share_annotations(template: Template) -> dict[str, str]:
    """The annotations that ask for part of a GPU."""
    tags = template.annotations
    return {k: tags.text(k) for k in tags.data if k in SHARE_ANNOTATIONS or k.startswith(container_memory.PREFIX)}


def fraction_container_name(template: Template) -> str:
    """The name of the container that gets the share, or nothing for the first."""
    return gpu_container(share_annotations(template))


def normalize(template: Template, before: Template | None, warnings: list[str]) -> PodGpus:
    """Rewrites a fractional request as an annotation, and validates what the template then asks for."""
    requests, annotations = requests_of(template), template.annotations
    whole = [request for request in requests if request.milli % 1000 == 0]
    if requests and before and not requests_of(before) and not _is_annotated(template, requests[0]):
        _drop_earlier_fraction(template, before, warnings if whole else [])
    if len(whole) < len(requests):
        _rewrite(template, [request for request in requests if request.milli % 1000])
    share_tags = share_annotations(template)
    with errors_at(template.metadata.path):
        share = gpu_share(share_tags)
    for key in (key for key in share_tags if container_memory.COMPUTE in key):
        if not share:
            raise InvalidFieldError(f"{annotations.path}[{key}]: alone it gets no GPU; ask for GPU memory too")
        warnings.append(f"{annotations.path}[{key}] has no effect: the pool's gpuSharing says how compute is shared")
    if not share:
        idle = (key for key in annotations.data if key in SHARE_ANNOTATIONS or _LIMIT.fullmatch(key))
        warnings += [f"{annotations.path}[{key}] has no effect without gpu-fraction or gpu-memory" for key in idle]
        return PodGpus(whole, None, "")
    if whole:
        raise InvalidFieldError(f"{whole[0].path}: a pod has either whole GPUs or part of one; remove one of the two")
    limit = limit_of(template, gpu_container(share_tags), share, warnings) if template.containers else ""
    return PodGpus([], share, limit)


def _is_annotated(template: Template, request: GpuRequest) -> bool:
    name = template.annotations.text(labels.GPU_CONTAINER) or template.containers[0].text("name")
    fraction = template.annotations.text(labels.GPU_FRACTION)
    return (parse_decimal_milli(fraction), name) == (request.milli, request.container.text("name"))


def _drop_earlier_fraction(template: Template, before: Template, warnings: list[str]) -> None:
    """Removes the annotation made from the previous version of a file, which applying a new version leaves behind."""
    now, earlier = template.annotations.data, before.annotations.data
    if labels.GPU_FRACTION in now and now[labels.GPU_FRACTION] == earlier.get(labels.GPU_FRACTION):
        for key in (labels.GPU_FRACTION, labels.GPU_CONTAINER):
            if key in now and now[key] == earlier.get(key):
                del now[key]
        warnings.append(f"{template.annotations.path}[{labels.GPU_FRACTION}] is removed, since it now has whole GPUs")


def _rewrite(template: Template, parts: list[GpuRequest]) -> None:
    first, annotations = parts[0], template.annotations
    for part in parts:
        if part.name != labels.GPU:
            raise InvalidFieldError(f"{part.path}: only {labels.GPU} comes in parts; ask for a whole number")
        if part.milli > 1000:
            raise InvalidFieldError(
                f"{part.path}: {part.milli / 1000} is neither whole nor below 1; "
                f"for part of several GPUs use the annotations {labels.GPU_FRACTION} and {labels.GPU_DEVICES}"
            )
        if part.container is not first.container:
            raise InvalidFieldError(f"{part.path}: only one container of a pod can have part of a GPU")
        if part.milli != first.milli:
            raise InvalidFieldError(f"{part.path}: it differs from the limit; write only the limit")
    fraction, name = format_milli(first.milli), first.container.text("name")
    if (written := annotations.text(labels.GPU_FRACTION)) and parse_decimal_milli(written) != first.milli:
        raise InvalidFieldError(f"{first.path}: annotation {labels.GPU_FRACTION} says {written[:40]!r}; keep one")
    if (named := annotations.text(labels.GPU_CONTAINER)) and named != name:
        raise InvalidFieldError(f"{first.path}: annotation {labels.GPU_CONTAINER} names {named[:63]!r}; keep one")
    for part in parts:
        del part.amounts.data[part.name]
    annotations.set(labels.GPU_FRACTION, written or fraction)
    if first.container is not template.containers[0]:
        annotations.set(labels.GPU_CONTAINER, name)


def limit_of(template: Template, name: str, share: GpuShare, warnings: list[str]) -> str:
    """The GPU memory limit of the container called `name`, or of the first container if `name` is empty."""
    share_tags = share_annotations(template)
    if not (container := template.container(name)):
        prefix = f"{container_memory.PREFIX}{name}."
        key = next((key for key in share_tags if key.startswith(prefix)), labels.GPU_CONTAINER)
        raise InvalidFieldError(f"{template.annotations.path}[{key}]: there is no container {name[:63]!r}")
    variables = [each for each in container.list_of_maps("env") if each.data.get("name") == labels.GPU_LIMIT_VARIABLE]
    where = f"{container.at('env')}[{labels.GPU_LIMIT_VARIABLE}]"
    if variables and variables[-1].data.get("valueFrom"):
        warnings.append(f"{where}: only a literal value is read, so the limit is the request")
    limits = {where: variables[-1].text("value").strip()} if variables else {}
    for match in filter(None, map(_LIMIT.fullmatch, template.annotations.data)):
        path = f"{template.annotations.path}[{match[0]}]"
        if match[1] and match[1] != container.text("name"):
            raise InvalidFieldError(f"{path}: it is container {container.text('name')} that has part of a GPU")
        limits[path] = template.annotations.text(match[0]).strip()
    agreed = gpu_limit(share_tags)
    for path, text in limits.items():
        if text and agreed and _rounded(agreed) != _rounded(text):
            raise InvalidFieldError(f"{path}: another limit on its GPU memory says {agreed}; keep one")
        if text:
            _check_limit(path, text, share)
            agreed = text
    return agreed


def _rounded(limit: str) -> GpuShare:
    milli = parse_decimal_milli(limit)
    return GpuShare(milli=milli) if 0 < milli <= 1000 else GpuShare(memory_mib=-(-quantity_or_zero(limit) // _MIB))


def _check_limit(where: str, text: str, share: GpuShare) -> None:
    milli, size = parse_decimal_milli(text), quantity_or_zero(text)
    if not 0 < milli <= 1000 and size < _MIB:
        raise InvalidFieldError(f"{where}: {text[:40]!r} is neither a fraction up to 1 nor a size such as 12G")
    # A fraction and a size can be compared only once the device is known.
    if _MIB <= size < share.memory_mib * _MIB or 0 < milli < share.milli:
        request = f"{share.memory_mib}Mi" if share.memory_mib else share.milli / 1000
        raise InvalidFieldError(f"{where}: {text} is below the request of {request}")
