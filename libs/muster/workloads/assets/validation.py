"""Validates an asset when it is saved, by running it through the code that builds a submission."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from muster.proto.api.asset_kinds import KINDS
from muster.proto.api.submission import TrainingSpec
from muster.proto.resources import Asset
from muster.proto.units import InvalidFieldError
from muster.proto.validation import convert_field
from muster.workloads import specs
from muster.workloads.assets.definitions import DATA_SOURCES, definition_of
from muster.workloads.assets.layers import layer_of
from muster.workloads.specs.context import UNRESTRICTED

_CREDENTIALS = tuple(name for name, kind in KINDS.items() if kind.values)
_CREDENTIAL_FIELDS = {
    "passwordAssetId": ("password",),
    "credentialId": ("password",),
    "accessKeyAssetId": ("accessKey",),
    "credentialAssetId": _CREDENTIALS,
}


class Reference(NamedTuple):
    id: str
    where: str
    kinds: tuple[str, ...]
    key: str = ""


def validate(asset: Asset) -> None:
    """Raises `InvalidFieldError`. What a project allows is checked at each submission, and not here."""
    definition_of(asset)
    if asset.spec.kind in (*_CREDENTIALS, "data-volume"):
        return
    layer = {"image": "any"} | layer_of(asset)
    layer.pop("servingPort", None)
    spec = convert_field(layer, TrainingSpec, "spec")
    spec.priority_class = spec.node_pools = None  # These are looked up at submission.
    try:
        specs.training(spec, UNRESTRICTED)
    except InvalidFieldError as error:
        where, _, problem = str(error).partition(": ")
        inner = where.partition("[0]")[2] if where.startswith("spec.storage.") else where.removeprefix("spec")
        own = "spec.specificEnv" if asset.spec.kind == "workload-template" else "spec"
        raise InvalidFieldError(f"{own}{inner.removeprefix('.compute').removeprefix('.security')}: {problem}") from None


def references(asset: Asset) -> list[Reference]:
    """The other assets that it names."""
    return list(_references(definition_of(asset)))


def _references(own: dict[str, Any]) -> Iterator[Reference]:
    yield from (Reference(own[key], f"spec.{key}", kinds) for key, kinds in _CREDENTIAL_FIELDS.items() if key in own)
    named = own.get("assets", {})
    yield from (
        Reference(named[key], f"spec.assets.{key}", (key,)) for key in ("environment", "compute") if key in named
    )
    for index, source in enumerate(named.get("datasources", ())):
        yield Reference(source["id"], f"spec.assets.datasources[{index}].id", DATA_SOURCES)
    where, process = ("spec.specificEnv", own["specificEnv"]) if "specificEnv" in own else ("spec", own)
    for index, variable in enumerate(process.get("environmentVariables", ())):
        if found := variable.get("credential"):
            at = f"{where}.environmentVariables[{index}].credential"
            yield Reference(found["assetId"], at, _CREDENTIALS, found["key"])


def check_references(asset: Asset, usable: Mapping[str, Asset]) -> None:
    """An asset outside `usable` gets the same error as one that does not exist, so that its existence stays hidden."""
    for reference in references(asset):
        other = usable.get(reference.id)
        if not other or other.spec.kind not in reference.kinds:
            noun = reference.kinds[0] if len(reference.kinds) == 1 else KINDS[reference.kinds[0]].group
            where = f"{reference.where} of {asset.spec.name}"
            raise InvalidFieldError(f"{where}: there is no {noun} {reference.id[:64]!r} in this scope or above")
        if reference.key and reference.key not in definition_of(other).get("keys", ()):
            raise InvalidFieldError(f"{reference.where}.key: {other.spec.name} has no key {reference.key}")
