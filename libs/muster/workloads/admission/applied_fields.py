"""Recovers the fields that a `kubectl apply` sent, which the object no longer shows once admission has changed them."""

from typing import Any

import msgspec

from muster.proto import labels
from muster.proto.manifests import Manifest, ManifestMap
from muster.proto.validation import decode_annotation

HELM = "helm"
"""Helm's field manager. For built-in kinds, Helm resends every field of the chart that the stored object lacks."""


def last_applied(workload: ManifestMap) -> ManifestMap:
    """The file of the latest client-side apply. It is empty if there was none."""
    text = workload["metadata"]["annotations"].text(labels.LAST_APPLIED)
    return ManifestMap(decode_annotation(text, Manifest) or {})


def server_side_applied(new: ManifestMap, stored: ManifestMap, field_manager: str) -> ManifestMap:
    """The fields that this request applies. It is empty for any other write, also by a manager of the same name."""
    now, before = (_entries(each, field_manager, "Apply") for each in (new, stored))
    is_apply = now and ([each.data for each in now] != [each.data for each in before] or new.data == stored.data)
    return ManifestMap(_owned(new.data, now[0]["fieldsV1"].data) if is_apply else {})


def fields_by_manager(workload: ManifestMap) -> list[ManifestMap]:
    """The fields that each field manager owns. A field that admission removed is None, and one it added is absent."""
    return [ManifestMap(_owned(workload.data, each["fieldsV1"].data)) for each in _entries(workload)]


def _entries(workload: ManifestMap, manager: str = "", operation: str = "") -> list[ManifestMap]:
    entries = [each for each in workload["metadata"].list_of_maps("managedFields") if not each.text("subresource")]
    return [e for e in entries if not operation or (e.text("manager"), e.text("operation")) == (manager, operation)]


def _owned(value: Any, fields: Manifest) -> Any:
    """Cuts a value down to a set in the FieldsV1 format. A list keeps its length, so that paths stay the same."""
    if not fields and not isinstance(value, dict):  # An empty map in a file gives its manager none of the keys.
        return value
    if not isinstance(value, list):
        present = value if isinstance(value, dict) else {}
        return {key[2:]: _owned(present.get(key[2:]), below) for key, below in fields.items() if key.startswith("f:")}
    by_name = {msgspec.json.decode(key[2:]).get("name"): below for key, below in fields.items() if key.startswith("k:")}
    names = (item.get("name") if isinstance(item, dict) else None for item in value)
    return [
        _owned(item, by_name[name]) if isinstance(name, str) and name in by_name else {}
        for item, name in zip(value, names, strict=True)
    ]
