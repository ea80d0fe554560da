"""LeaderWorkerSets: a gang for each replica."""

from collections.abc import Iterable

from msgspec import field

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Role, Stages
from muster.pipeline.gangs.members import Member, by_role, gang_from_roles, minimum_of_deferred_pods
from muster.proto.gangs import Group, WorkloadRef
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, pod_of
from muster.workloads.kinds.suspend import Scalable

NAME, GROUP_INDEX, WORKER_INDEX, SIZE, EXCLUSIVE, REVISION = (
    f"leaderworkerset.sigs.k8s.io/{name}"
    for name in ("name", "group-index", "worker-index", "size", "exclusive-topology", "template-revision-hash")
)


class Templates(Fields, kw_only=True):
    size: int = 1
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate = field(default_factory=PodTemplate)


class LeaderWorkerSpec(Fields, kw_only=True):
    replicas: int = 1
    startup_policy: str = "LeaderCreated"
    leader_worker_template: Templates = field(default_factory=Templates)


class LeaderWorkerSet(Scalable, kw_only=True):
    KIND = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", namespaced=True)
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    TEMPLATE_PATHS = ("spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate")
    TAGS = (GROUP_INDEX, WORKER_INDEX, SIZE, REVISION)
    TRACK_BINDING_TAGS = (GROUP_INDEX,)
    READMIT_ON_CHANGE = ("spec.leaderWorkerTemplate",)
    ANNOTATIONS = (EXCLUSIVE,)
    INDEX_LABELS = (WORKER_INDEX,)
    spec: LeaderWorkerSpec = field(default_factory=LeaderWorkerSpec)

    @property
    def has_multi_pod_gang(self) -> bool:
        return self.spec.leader_worker_template.size > 1

    def gang_part(self, member: Member) -> str | None:
        index = member.tag(GROUP_INDEX)
        return index if index.isdecimal() and len(index) < 10 else None

    def revision_of(self, member: Member, child: WorkloadRef | None) -> str:
        return member.tag(REVISION)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        if not gang.members and int(part) >= self.spec.replicas:
            return None
        roles = by_role(gang.members, lambda member: "leader" if member.tag(WORKER_INDEX) == "0" else "worker")
        leaders, workers = roles.get("leader", []), roles.get("worker", [])
        # During a rollout a replica keeps the size that it was made with.
        stated = next((member.tag(SIZE) for member in leaders), "")
        size = int(stated) if stated.isdecimal() and 0 < len(stated) < 6 and int(stated) else self._size()
        late = self.spec.startup_policy == "LeaderReady" or EXCLUSIVE in self.metadata.annotations
        begun = bool(workers) and any(leader.bound for leader in leaders)
        return gang_from_roles(
            {"leader": 1, "worker": minimum_of_deferred_pods(size - 1, workers, can_exist=begun or not late)}, roles
        )

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        name, templates, size = self.metadata.name, self.spec.leader_worker_template, self._size()
        for group in range(checked_count(self.spec.replicas, "spec.replicas")):
            for index in range(size):
                labels = {NAME: name, GROUP_INDEX: str(group), WORKER_INDEX: str(index)}
                template = (not index and templates.leader_template) or templates.worker_template
                yield pod_of(self, f"{name}-{group}" + f"-{index}" * bool(index), template, labels)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        spec = manifest["spec"]
        return [Role("spec", spec.integer("replicas") * (spec["leaderWorkerTemplate"].integer("size") or 1))]

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        size, waits = self.spec.leader_worker_template.size, self.spec.startup_policy == "LeaderReady"
        return [[made[at : at + 1], made[at + 1 : at + size]] for at in range(0, len(made), size)] if waits else []

    def _size(self) -> int:
        if not (size := checked_count(self.spec.leader_worker_template.size, "spec.leaderWorkerTemplate.size")):
            raise InvalidFieldError("spec.leaderWorkerTemplate.size: it counts the leader, so it is at least 1")
        return size
