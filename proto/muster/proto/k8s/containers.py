"""The fields of a pod that exec, logs and port-forward need: its containers' states, privileges and Secrets."""

from datetime import datetime

import msgspec

from muster.proto.k8s.meta import Condition, Fields, Object
from muster.proto.k8s.pods import Named, Pod


class Capabilities(Fields, kw_only=True):
    add: list[str] = []


class SecurityContext(Fields, kw_only=True):
    privileged: bool = False
    capabilities: Capabilities = msgspec.field(default_factory=Capabilities)


class VariableSource(Fields, kw_only=True):
    secret_key_ref: Named | None = None


class Variable(Fields, kw_only=True):
    value_from: VariableSource = msgspec.field(default_factory=VariableSource)


class EnvFrom(Fields, kw_only=True):
    secret_ref: Named | None = None


class SecuredContainer(Fields, kw_only=True):
    name: str = ""
    image: str = ""
    security_context: SecurityContext = msgspec.field(default_factory=SecurityContext)
    env: list[Variable] = []
    env_from: list[EnvFrom] = []


class HostPath(Fields, kw_only=True):
    path: str = ""


class SecretVolume(Fields, kw_only=True):
    secret_name: str = ""


class Projection(Fields, kw_only=True):
    secret: Named | None = None


class ProjectedVolume(Fields, kw_only=True):
    sources: list[Projection] | None = None


class Volume(Fields, kw_only=True):
    host_path: HostPath | None = None
    secret: SecretVolume | None = None
    projected: ProjectedVolume = msgspec.field(default_factory=ProjectedVolume)


class ContainersSpec(Fields, kw_only=True):
    node_name: str = ""
    service_account_name: str = "default"
    containers: list[SecuredContainer] = []
    init_containers: list[SecuredContainer] = []
    ephemeral_containers: list[SecuredContainer] = []
    host_network: bool = False
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    host_ipc: bool = msgspec.field(default=False, name="hostIPC")
    volumes: list[Volume] = []


class Period(Fields, kw_only=True):
    reason: str = ""
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0


class State(Fields, kw_only=True):
    waiting: Period | None = None
    running: Period | None = None
    terminated: Period | None = None


class Runs(Fields, kw_only=True):
    """A container's present run, and the one before."""

    name: str = ""
    restart_count: int = 0
    state: State = msgspec.field(default_factory=State)
    last_state: State = msgspec.field(default_factory=State)


class ContainersStatus(Fields, kw_only=True):
    phase: str = "Pending"
    conditions: list[Condition] = []
    container_statuses: list[Runs] = []
    init_container_statuses: list[Runs] = []
    ephemeral_container_statuses: list[Runs] = []


class PodContainers(Object, kw_only=True):
    KIND = Pod.KIND
    spec: ContainersSpec = msgspec.field(default_factory=ContainersSpec)
    status: ContainersStatus = msgspec.field(default_factory=ContainersStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def containers(self) -> list[SecuredContainer]:
        return [*self.spec.containers, *self.spec.init_containers, *self.spec.ephemeral_containers]

    @property
    def readable_secrets(self) -> set[str]:
        """The Secrets whose values its containers get. Pull secrets and those of volume drivers stay on the node."""
        volumes = self.spec.volumes
        references = [source.secret for volume in volumes for source in volume.projected.sources or ()]
        for container in self.containers:
            references += [variable.value_from.secret_key_ref for variable in container.env]
            references += [source.secret_ref for source in container.env_from]
        mounted = {volume.secret.secret_name for volume in volumes if volume.secret}
        return (mounted | {reference.name for reference in references if reference}) - {""}

    def runs(self, container: str) -> Runs:
        status = self.status
        every = (*status.container_statuses, *status.init_container_statuses, *status.ephemeral_container_statuses)
        return next((runs for runs in every if runs.name == container), Runs(name=container))
