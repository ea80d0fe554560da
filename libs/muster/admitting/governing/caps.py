"""Holds a workload's size to a policy's upper bounds, whether or not it has templates or names an owner."""

from muster.policies.fields import Path, dotted
from muster.policies.precedence import Effective, Merged
from muster.policies.rules import PolicyError, refusal, says

_SIZE_FIELDS: dict[str, tuple[Path, ...]] = {
    "trainings": (("parallelism",),),
    "distributed": (("numWorkers",), ("maxReplicas",)),
    "inferences": (("autoscaling", "maxReplicas"),),
}


def check_size(pods: int, policy: Effective) -> None:
    if policy.problem:
        raise PolicyError(policy.problem)
    merged = policy.of("worker")
    for path in _SIZE_FIELDS.get(policy.workload_type, ()):
        for name, most in _upper_bounds(merged, path).items():
            if pods > most:
                problem = f"{pods} is above the maximum of {most}"
                raise refusal(dotted("spec", *path), problem, name, merged.rules[path][name].scope)


def _upper_bounds(merged: Merged, path: Path) -> dict[str, int]:
    rule, bounds = merged.rules.get(path, {}), {}
    if "max" in rule:
        bounds["max"] = rule["max"].value
    if "options" in rule:
        bounds["options"] = max(option["value"] for option in rule["options"].value)
    if says(rule, "canEdit", False) and path in merged.defaults:
        bounds["canEdit"] = merged.defaults[path].value
    return bounds
