"""A workload's size as policies count it, from the roles that its adapter gives, and the check of that size."""

from typing import NamedTuple

from muster.proto.manifests import ManifestMap
from muster.proto.workload_types import TYPES_BY_PLURAL
from muster.workloads.admission import gpus
from muster.workloads.admission.templates import templates_of
from muster.workloads.kinds import Workload
from muster.workloads.policies.fields import dotted
from muster.workloads.policies.precedence import EffectivePolicy, upper_bounds
from muster.workloads.policies.rules import PolicyError, violation


class Size(NamedTuple):
    workers: int
    """The most pods at once, apart from the master."""
    masters: tuple[str, ...]
    """The paths below which the master's templates are."""


def size_of(workload: ManifestMap, adapter: type[Workload]) -> Size | None:
    """None for a kind that states no size, such as a pipeline."""
    if (roles := adapter.roles(workload)) is None:
        return None
    if any(role.is_helper for role in roles):
        templates = templates_of(workload, adapter).items()
        with_gpus = {path for path, each in templates if gpus.requests_of(each) or gpus.share_annotations(each)}
        holders = {path.partition(".template")[0] for path in with_gpus}
        roles = [role for role in roles if not role.is_helper or role.path in holders]
    masters = adapter.masters(roles)
    return Size(sum(role.max_pods for role in roles if role not in masters), tuple(role.path for role in masters))


def check_size(pods: int, policy: EffectivePolicy) -> None:
    """Checks a number of pods against a policy's upper bounds, even for a workload with no templates or an owner."""
    if policy.problem:
        raise PolicyError(policy.problem)
    merged = policy.of("worker")
    for path in (tuple(each.split(".")) for each in TYPES_BY_PLURAL[policy.workload_type].size_fields):
        for name, most in upper_bounds(merged, path).items():
            if pods > most:
                problem = f"{pods} is above the maximum of {most}"
                raise violation(dotted("spec", *path), problem, name, merged.rules[path][name].scope)
