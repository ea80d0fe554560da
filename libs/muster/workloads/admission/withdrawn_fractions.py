"""Removes the annotation that admission made of a request for part of a GPU, once that request leaves its file."""

from muster.proto import labels
from muster.proto.manifests import ManifestMap
from muster.workloads.admission import applied_fields, gpus
from muster.workloads.admission.templates import Template, templates_of
from muster.workloads.kinds import Workload


def drop(new: ManifestMap, stored: ManifestMap, adapter: type[Workload], manager: str, warnings: list[str]) -> None:
    """Call it before policies, which must check the template without the fraction."""
    templates = templates_of(new, adapter)
    if not any(labels.GPU_FRACTION in each.annotations.data for each in templates.values()):
        return
    earlier = templates_of(stored, adapter)
    file, last_file = (templates_of(applied_fields.last_applied(each), adapter) for each in (new, stored))
    applied = templates_of(applied_fields.server_side_applied(new, stored, manager), adapter)
    owned, was_owned = (
        [templates_of(o, adapter) for o in applied_fields.fields_by_manager(each)] for each in (new, stored)
    )
    is_resent = manager == applied_fields.HELM and adapter.KIND.group in ("apps", "batch")
    for path, template in templates.items():
        before, fraction = earlier.get(path), template.annotations.text(labels.GPU_FRACTION)
        if not (before and fraction) or fraction != before.annotations.text(labels.GPU_FRACTION):
            continue
        if gpus.requests_of(template) or _is_annotated(file.get(path)):
            continue  # `gpus.normalize` replaces it, or it is now the user's own.
        is_zero = _names_gpu(template) and not _names_gpu(before)
        is_withdrawn = _names_gpu(last_file.get(path)) and path in file and not _names_gpu(file[path])
        is_withdrawn |= is_resent and any(_names_gpu(each.get(path)) for each in was_owned)
        if path in applied and not any(_names_gpu(each.get(path)) for each in owned):
            # Where a schema makes the containers one field, no manager has the request, and each apply sends them all.
            is_whole = [each.data for each in applied[path].containers] == [each.data for each in template.containers]
            is_withdrawn |= is_whole or any(_names_gpu(each.get(path)) for each in was_owned)
        if (is_zero or is_withdrawn) and not any(_is_annotated(each.get(path)) for each in owned):
            for key in (labels.GPU_FRACTION, labels.GPU_CONTAINER):
                template.annotations.data.pop(key, None)
            warnings.append(f"{template.annotations.path}[{labels.GPU_FRACTION}] is removed with its GPU request")


def _is_annotated(template: Template | None) -> bool:
    return template is not None and labels.GPU_FRACTION in template.annotations.data


def _names_gpu(template: Template | None) -> bool:
    containers = template.containers if template else ()
    return any(labels.GPU in each["resources"][part].data for each in containers for part in ("limits", "requests"))
