"""Finds the GPUs that a manifest of any kind asks for, in the parts that Muster's structs do not keep."""

import re
from functools import lru_cache
from typing import Any

from muster.proto.k8s.pods import Pod
from muster.proto.labels import GPU_LIMIT, GPU_LIMIT_VARIABLE, LAST_APPLIED
from muster.tools.manifests.conversion import as_text
from muster.tools.manifests.documents import mappings_in

_ACCELERATOR = (
    r"gpus?|accelerators?|tpus?|npus?|mig-[\w.+]+|neuron(?:core|device)?|gaudi|ascend\w*|(?:ipu|xpu|mlu|dcu|fpga)s?"
)
_NAMES_ONE = re.compile(rf"(?:^|[^a-z])(?:v|num)?(?:{_ACCELERATOR})(?![a-z])")
_SETTING_ONE = re.compile(r"""(?:/gpu[\w.-]{0,63}|/mig-[\w.+]{1,63}|gpu-fraction|gpu-memory)["'\\]{0,3} ?[:=]""")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NOTHING = re.compile(r"[0.]*|false|no|off|none", re.IGNORECASE)
_CLAIMS = ("resourceClaims", "claims", "resourceClaimName", "resourceClaimTemplateName")
_DESCRIPTIONS = (
    *("status", "managedFields", "labels", "matchLabels", "nodeSelector", "affinity", "tolerations"),
    *("env", "command", "args", LAST_APPLIED),
)
_AMOUNTS = ("limits", "requests")


def asks_for_gpus(manifest: Any) -> bool:
    """True for an accelerator's resource, a field or annotation named for one, or a device claim, at any depth.

    Kinds differ in how they say it (`gpus: 2`, `gpu: {quantity: 1}`, a patch in a string), so this errs towards yes.
    A plan uses it to warn of what it leaves out.
    """
    pending = [manifest]
    for part in pending:
        if isinstance(part, list):
            pending += part
        elif isinstance(part, str) and _SETTING_ONE.search(part):
            return True
        elif isinstance(part, dict):
            for key, value in part.items():
                if key in _DESCRIPTIONS or _is_nothing(value):
                    continue
                if key in _CLAIMS or _is_accelerator(key) or (key in _AMOUNTS and _has_extended_resource(value)):
                    return True
                pending.append(value)
    return False


def pod_asks_for_gpus(pod: Pod) -> bool:
    resources = (each.resources for each in (*pod.spec.containers, *pod.spec.init_containers))
    amounts = [{"limits": each.limits, "requests": each.requests} for each in resources]
    return bool(pod.spec.resource_claims) or asks_for_gpus([*amounts, pod.metadata.annotations])


def note_gpu_limits(manifest: dict[str, Any]) -> None:
    """Copy the GPU memory limit in each pod template's environment to an annotation, as admission would."""
    for template in mappings_in(manifest):
        if isinstance(spec := template.get("spec"), dict) and "containers" in spec:
            containers = mappings_in([spec["containers"], spec.get("initContainers")])
            variables = mappings_in([container.get("env") for container in containers])
            limit = next((each.get("value") for each in variables if each.get("name") == GPU_LIMIT_VARIABLE), None)
            meta = template.get("metadata") or {}
            if limit and isinstance(meta, dict) and isinstance(annotations := meta.get("annotations") or {}, dict):
                template["metadata"] = meta | {"annotations": {GPU_LIMIT: as_text(limit)} | annotations}


@lru_cache(maxsize=4096)
def _is_accelerator(key: str) -> bool:
    return bool(_NAMES_ONE.search(_WORD_START.sub("-", key).lower())) and not key.startswith("runai-")


def _has_extended_resource(amounts: Any) -> bool:
    """Any vendor's device may be an accelerator."""
    return isinstance(amounts, dict) and any("/" in name and not _is_nothing(each) for name, each in amounts.items())


def _is_nothing(value: Any) -> bool:
    text = as_text(value)
    return not value or (isinstance(text, str) and bool(_NOTHING.fullmatch(text)))
