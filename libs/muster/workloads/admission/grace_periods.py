"""Limits how long a pod may take to end, since it keeps its GPUs until then and no queue pays for them."""

from muster.proto.manifests import Manifest, ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.admission.context import Context

_KEY = "terminationGracePeriodSeconds"


def lower(section: ManifestMap, context: Context, warnings: list[str], key: str = _KEY) -> None:
    """Lowers a grace period to the limit. The pod is not refused, since its owner may be older than the limit."""
    if problem := _problem(section, key, context):
        section.set(key, context.max_grace_seconds)
        warnings.append(f"{problem}; it is lowered to that")


def lower_as_before(spec: ManifestMap, stored: ManifestMap, context: Context) -> None:
    """Lowers it again when a pod's file is applied again, since the field is immutable."""
    if stored.data.get(_KEY) == context.max_grace_seconds:
        lower(spec, context, [])


def check_template(spec: ManifestMap, context: Context, warnings: list[str], *, refuse: bool) -> None:
    if problem := _problem(spec, _KEY, context):
        if refuse:
            raise InvalidFieldError(problem)
        warnings.append(f"{problem}; its pods get that")


def lower_eviction(eviction: Manifest, context: Context) -> list[str]:
    warnings: list[str] = []
    lower(ManifestMap(eviction)["deleteOptions"], context, warnings, "gracePeriodSeconds")
    return warnings


def check_deletion(options: Manifest, context: Context) -> None:
    if problem := _problem(ManifestMap(options), "gracePeriodSeconds", context):
        raise InvalidFieldError(problem)


def _problem(section: ManifestMap, key: str, context: Context) -> str:
    seconds, most = section.data.get(key), context.max_grace_seconds
    if not isinstance(seconds, int) or seconds <= most:
        return ""
    limit = f"the {most} seconds that a pod may take to end (MUSTER_MAX_GRACE_SECONDS)"
    return f"{section.at(key)}: {seconds} is above {limit}"
