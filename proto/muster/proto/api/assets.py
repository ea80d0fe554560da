"""Requests and responses for assets and data volumes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from muster.proto.api import submission_parts as parts
from muster.proto.api.bodies import PageQuery, Request, Response, StoredResponse
from muster.proto.api.submission_parts import FEW, MANY, LongText, PortNumber, Text, Whole, Word, Words

AssetName = Annotated[str, Meta(max_length=63, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$(?!\n)")]
Description = Annotated[str, Meta(max_length=250)]
SecretKey = Annotated[str, Meta(min_length=1, max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
AssetScope = Literal["system", "tenant", "cluster", "department", "project"]
Identifier = Annotated[str, Meta(max_length=64)] | Whole


class CredentialKey(Request, kw_only=True):
    asset_id: Word
    key: SecretKey


class AssetVariable(parts.Tag, kw_only=True):
    credential: CredentialKey | None = None
    config_map: parts.KeyReference | None = None
    pod_field_ref: parts.PodFieldReference | None = None
    description: Text | None = None


class ServingProtocol(Request, kw_only=True):
    protocol: Literal["http", "grpc"] | None = None


class InternalTool(Request, kw_only=True):
    tool_type: Word
    connection_type: Literal["ExternalUrl", "NodePort", "LoadBalancer", "ServingPort"]
    container_port: PortNumber
    serving_port_info: ServingProtocol | None = None


class ExternalTool(Request, kw_only=True):
    tool_type: Word
    external_url: Text


class ToolConnection(Request, kw_only=True):
    name: Word
    is_external: bool = False
    internal_tool_info: InternalTool | None = None
    external_tool_info: ExternalTool | None = None


class _Process(Request, kw_only=True):
    command: LongText | None = None
    args: LongText | None = None
    environment_variables: Annotated[list[AssetVariable], MANY] | None = None
    run_as_uid: Whole | None = None
    run_as_gid: Whole | None = None
    supplemental_groups: Word | None = None


class EnvironmentAsset(_Process, kw_only=True):
    image: Text
    image_pull_policy: Literal["Always", "Never", "IfNotPresent"] | None = None
    working_dir: Text | None = None
    create_home_dir: bool | None = None
    probes: parts.Probes | None = None
    stdin: bool | None = None
    tty: bool | None = None
    uid_gid_source: Literal["fromTheImage", "fromIdpToken", "custom"] | None = None
    run_as_non_root: bool | None = None
    read_only_root_filesystem: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Words | None = None
    seccomp_profile_type: Literal["RuntimeDefault", "Unconfined", "Localhost"] | None = None
    host_ipc: bool | None = None
    host_network: bool | None = None
    connections: Annotated[list[ToolConnection], Meta(max_length=32)] | None = None
    override_uid_gid_in_workspace: bool = False


class GitAsset(Request, kw_only=True):
    repository: Text
    path: Text
    branch: Word | None = None
    revision: Word | None = None
    password_asset_id: Word | None = None
    credential_id: Word | None = None


class S3Asset(Request, kw_only=True):
    bucket: Word
    path: Text
    url: Text | None = None
    access_key_asset_id: Word | None = None


class SecretAsset(Request, kw_only=True):
    credential_asset_id: Word
    mount_path: Text
    default_mode: Word | None = None


class AccessKeyValues(Request, kw_only=True):
    access_key_id: Text
    secret_access_key: Text


class PasswordValues(Request, kw_only=True):
    user: Text
    password: LongText


class RegistryValues(PasswordValues, kw_only=True):
    url: Text


class SecretPair(Request, kw_only=True):
    key: SecretKey
    value: LongText


class GenericValues(Request, kw_only=True):
    key_value_pairs: Annotated[list[SecretPair], Meta(min_length=1, max_length=64)]


class CredentialFacts(Request, kw_only=True):
    """All that a credential's Asset holds."""

    keys: Annotated[list[SecretKey], FEW] = []
    url: Text | None = None


class MountOverrides(Request, kw_only=True):
    container_path: Text | None = None


class TemplateSource(Request, kw_only=True):
    id: Word
    kind: Word | None = None
    overrides: MountOverrides | None = None


class TemplateAssets(Request, kw_only=True):
    environment: Word
    compute: Word | None = None
    datasources: Annotated[list[TemplateSource], FEW] = []


class TemplateFields(_Process, kw_only=True):
    labels: Annotated[list[parts.Tag], FEW] | None = None
    annotations: Annotated[list[parts.Tag], FEW] | None = None
    image_pull_secrets: Annotated[list[parts.ImagePullSecret], FEW] | None = None
    node_pools: Words | None = None
    node_type: Word | None = None
    node_affinity_required: parts.NodeAffinityRequired | None = None
    pod_affinity: parts.PodAffinityChoice | None = None
    tolerations: Annotated[list[parts.NodeToleration], FEW] | None = None
    priority_class: Word | None = None
    preemptibility: Literal["preemptible", "non-preemptible"] | None = None
    category: Word | None = None
    backoff_limit: Whole | None = None
    completions: parts.Positive | None = None
    parallelism: parts.Positive | None = None
    restart_policy: Literal["Always", "Never", "OnFailure"] | None = None
    termination_grace_period_seconds: Whole | None = None


class TemplateAsset(Request, kw_only=True):
    assets: TemplateAssets
    specific_env: TemplateFields | None = None


class VolumeShare(Request, kw_only=True):
    type: Literal["cluster", "department", "project"]
    name: Word = ""


class DataVolumeAsset(Request, kw_only=True):
    origin_pvc_name: Annotated[str, Meta(max_length=253, pattern=r"^[a-z0-9][-.a-z0-9]*$")]
    shared_with: Annotated[list[VolumeShare], MANY] = []


class SupportedWorkloads(Request, kw_only=True):
    workspace: bool | None = None
    training: bool | None = None
    distributed: bool | None = None
    inference: bool | None = None


class AssetNaming(Request, kw_only=True):
    name: AssetName | None = None
    description: Description | None = None


class AssetPlacing(Request, kw_only=True):
    name: AssetName
    description: Description = ""
    scope: AssetScope
    cluster_id: Identifier = ""
    department_id: Identifier = ""
    project_id: Identifier = ""
    workload_supported_types: SupportedWorkloads | None = None
    auto_delete: bool = False
    private: bool = False


class AssetQuery(Request, kw_only=True):
    name: Word = ""
    scope: Word = ""
    project_id: Word = ""
    department_id: Word = ""
    cluster_id: Word = ""


class AssetMeta(StoredResponse, kw_only=True):
    id: str
    name: str
    kind: str
    description: str | None
    scope: str
    scope_name: str
    cluster_id: str | None
    department_id: str | None
    project_id: int | None
    workload_supported_types: dict[str, bool] | None


class AssetBody(Response, kw_only=True):
    meta: AssetMeta
    spec: Any


class AssetList(Response, kw_only=True):
    entries: list[AssetBody]


class DataVolumeCreation(Request, kw_only=True):
    name: AssetName
    description: Description = ""
    origin_pvc_name: Word
    project_id: Identifier
    should_delete_original_volume: bool = False
    use_original_volume: bool = True


class DataVolumePatch(Request, kw_only=True):
    description: Description


class DataVolumeQuery(PageQuery, kw_only=True):
    request_type: Literal["Originated", "UsableInProject"] | None = None
    usable_in_project_id: Word = ""


class SharedScopeId(Request, kw_only=True):
    scope_type: Literal["cluster", "department", "project"]
    scope_id: Identifier


class SharedScopesPatch(Request, kw_only=True):
    add: Annotated[list[SharedScopeId], FEW] = []
    remove: Annotated[list[SharedScopeId], FEW] = []


class SharedScope(Response, kw_only=True):
    scope_type: str
    scope_id: str
    scope_name: str


class SharedScopes(Response, kw_only=True):
    shared_scopes: list[SharedScope]


class DataVolumeBody(StoredResponse, kw_only=True):
    shared_scopes: list[SharedScope]
    id: str
    name: str
    description: str
    origin_pvc_name: str
    project_id: str
    project_name: str
    cluster_id: str
    status: dict[str, str] = field(default_factory=dict)


class DataVolumeList(Response, kw_only=True):
    datavolumes: list[DataVolumeBody]
    next: int | None
