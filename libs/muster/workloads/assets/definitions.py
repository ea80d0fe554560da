"""Decodes an Asset's definition, which may have been written with kubectl and so hold anything."""

from typing import Any

import msgspec

from muster.proto.api.asset_kinds import KINDS
from muster.proto.resources import Asset
from muster.proto.units import InvalidFieldError
from muster.proto.validation import convert_field

DATA_SOURCES = tuple(name for name, kind in KINDS.items() if kind.group == "data source")


def is_credential(asset: Asset) -> bool:
    return asset.spec.kind in KINDS and KINDS[asset.spec.kind].values is not None


def definition_of(asset: Asset) -> dict[str, Any]:
    """A validated copy of its definition."""
    if not (kind := KINDS.get(asset.spec.kind)):
        raise InvalidFieldError(f"asset {asset.spec.name}: its kind is not one of {', '.join(KINDS)}")
    typed = convert_field(asset.spec.definition, kind.definition, f"asset {asset.spec.name}: spec")
    definition: dict[str, Any] = msgspec.to_builtins(typed)
    return definition
