"""What each kind of asset holds, and what it adds to a workload's spec. Pure. Specs are in the API's field names."""

from muster.assets.checking import check, check_references, references
from muster.assets.choosing import chosen, reaches, shares_of
from muster.assets.kinds import DATA_SOURCES, KINDS, AssetKind, definition_of, is_credential
from muster.assets.layers import overlaid, with_asset, with_template
from muster.assets.presets import PRESETS

__all__ = [
    "DATA_SOURCES",
    "KINDS",
    "PRESETS",
    "AssetKind",
    "check",
    "check_references",
    "chosen",
    "definition_of",
    "is_credential",
    "overlaid",
    "reaches",
    "references",
    "shares_of",
    "with_asset",
    "with_template",
]
