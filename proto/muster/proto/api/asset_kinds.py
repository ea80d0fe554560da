"""The kinds of asset, as one table. Routes and commands are made from it."""

from typing import NamedTuple

from muster.proto.api import assets as bodies
from muster.proto.api import submission_parts as parts
from muster.proto.api.bodies import Request


class AssetKind(NamedTuple):
    name: str
    group: str
    """Names are unique within a group and a scope."""
    path: str
    """Below /api/v1/asset. Data volumes have routes of their own."""
    rights: str
    definition: type[Request]
    values: type[Request] | None = None
    """What a credential is made from. It goes into a Secret, and never into the Asset."""


def _source(name: str, path: str, definition: type[Request]) -> AssetKind:
    return AssetKind(name, "data source", f"datasource/{path}", "pvc-assets", definition)


def _credential(name: str, path: str, values: type[Request]) -> AssetKind:
    return AssetKind(name, "credential", f"credentials/{path}", "credentials", bodies.CredentialFacts, values)


KINDS = {
    kind.name: kind
    for kind in (
        AssetKind("environment", "environment", "environment", "environments", bodies.EnvironmentAsset),
        AssetKind("compute", "compute resource", "compute", "compute-resources", parts.Compute),
        AssetKind("workload-template", "template", "workload-template", "templates", bodies.TemplateAsset),
        _credential("accessKey", "access-key", bodies.AccessKeyValues),
        _credential("password", "password", bodies.PasswordValues),
        _credential("dockerRegistry", "docker-registry", bodies.RegistryValues),
        _credential("genericSecret", "generic-secret", bodies.GenericValues),
        _source("pvc", "pvc", parts.PvcMount),
        _source("nfs", "nfs", parts.NfsMount),
        _source("hostPath", "host-path", parts.HostPathMount),
        _source("git", "git", bodies.GitAsset),
        _source("s3", "s3", bodies.S3Asset),
        _source("config-map", "config-map", parts.ConfigMapMount),
        _source("secret-volume", "secrets", bodies.SecretAsset),
        AssetKind("data-volume", "data source", "", "datavolumes", bodies.DataVolumeAsset),
    )
}
