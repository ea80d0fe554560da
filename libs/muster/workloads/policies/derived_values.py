"""The values that follow from a spec's fields, such as its GPU count. Rules check these, so rewording evades none."""

from typing import Any, NamedTuple

from muster.pipeline.accounting.accelerators import gpu_milli_of
from muster.workloads.masters import GPU_FIELDS
from muster.workloads.policies.fields import Field, Path, Spec, exact, value_at

DEVICES, PORTION, TYPE = (("compute", f"gpu{name}") for name in ("DevicesRequest", "PortionRequest", "RequestType"))
REQUEST_FIELDS = {
    "portion": PORTION,
    "memory": ("compute", "gpuMemoryRequest"),
    "migProfile": ("compute", "migProfile"),
}
"""The field that each `gpuRequestType` reads."""
LIMITS = {("compute", f"cpu{name}Request"): ("compute", f"cpu{name}Limit") for name in ("Core", "Memory")}

_GPU_LIMITS = {("compute", "gpuPortionLimit"): "portion", ("compute", "gpuMemoryLimit"): "memory"}
_IMPLICIT_DEFAULTS: dict[Path, Any] = {
    DEVICES: 0,
    TYPE: "portion",
    ("security", "seccompProfileType"): "RuntimeDefault",
    ("distributedFramework",): "PyTorch",
    ("numWorkers",): 1,
    ("storage", "hostPath", "attributes", "readOnly"): True,
    ("storage", "nfs", "attributes", "readOnly"): True,
    ("ports", "attributes", "serviceType"): "ClusterIP",
}


class DerivedValue(NamedTuple):
    value: Any
    note: str = ""


def is_gpu_path(path: Path) -> bool:
    return path[0] == "compute" and path[1] in GPU_FIELDS


def implicit_default(shape: Field, path: Path) -> Any:
    return _IMPLICIT_DEFAULTS.get(path, False if shape.kind == "boolean" else None)


def gpu_request_type(spec: Spec) -> str | None:
    """The `gpuRequestType` that the spec states or implies, if any."""
    if 0 < (value_at(spec, DEVICES) or 0) < 1:
        return "portion"
    return value_at(spec, TYPE) or next((kind for kind, path in REQUEST_FIELDS.items() if value_at(spec, path)), None)


def default_fits_request(spec: Spec, made: Spec, path: Path, default: Any) -> bool:
    """Whether a default for GPUs goes with what the spec itself asks for. `made` has the defaults so far."""
    if path in _GPU_LIMITS:
        return gpu_request_type(made) == _GPU_LIMITS[path]
    kind, devices = gpu_request_type(spec), value_at(spec, DEVICES)
    if path == DEVICES:
        return not kind or default >= 1
    if devices is not None and devices < 1 and (not devices or path == PORTION):
        return False
    belongs_to = default if path == TYPE else next(each for each in REQUEST_FIELDS if REQUEST_FIELDS[each] == path)
    return kind in (None, belongs_to)


def gpu_count(spec: Spec) -> int:
    """The devices that a pod uses, in whole or in part."""
    devices = value_at(spec, DEVICES) or any(value_at(spec, path) for path in REQUEST_FIELDS.values())
    extended = sum(
        exact(each.get("quantity") or 0, "compute.extendedResources")
        for each in value_at(spec, ("compute", "extendedResources")) or ()
        if not each.get("exclude") and gpu_milli_of(each.get("resource") or "")
    )
    return int(-(-devices // 1) + extended)


def derive(spec: Spec) -> dict[Path, DerivedValue]:
    found: dict[Path, DerivedValue] = {}
    devices, kind, count = value_at(spec, DEVICES), gpu_request_type(spec) or "portion", gpu_count(spec)
    if count != (devices or 0):
        found[DEVICES] = DerivedValue(count, ", the number of GPUs that it uses,")
    if count:
        found[TYPE] = DerivedValue(kind)
        if devices and devices < 1:
            found[PORTION] = DerivedValue(devices, ", given as gpuDevicesRequest,")
        elif kind == "portion" and not value_at(spec, PORTION):
            found[PORTION] = DerivedValue(1, ", a whole GPU,")
    for request, limit in LIMITS.items():
        if not value_at(spec, request) and value_at(spec, limit):
            found[request] = DerivedValue(value_at(spec, limit), ", which Kubernetes takes from the limit,")
    if (spec.get("maxReplicas") or 0) > (spec.get("numWorkers") or 0):
        found["numWorkers",] = DerivedValue(spec["maxReplicas"], ", given as maxReplicas,")
    if value_at(spec, ("security", "privileged")):
        found["security", "allowPrivilegeEscalation"] = DerivedValue(True)
    return found
