"""RunaiJobs. The workload-controller makes a pod for each of the same slots."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from muster.kinds.making import counted, pod_of
from muster.kinds.roles import allotted, by_role, leaf, tree
from muster.kinds.switches import Suspendable
from muster.kinds.workload import Crew, Find, Member, Outcome
from muster.proto import labels, resources
from muster.proto.gangs import ROOT, Group
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.k8s.pods import PodSpec, PodTemplate
from muster.proto.units import InvalidFieldError


class Slot(NamedTuple):
    """A pod that a RunaiJob is to have, under a name that stays the same."""

    name: str
    role: str
    labels: dict[str, str]


class RunaiJob(resources.RunaiJob, Suspendable, kw_only=True):
    TEMPLATES = ("spec.template", *(f"spec.distributedTraining.{role}.template" for role in ("master", "workers")))
    TAGS = (labels.ROLE,)

    @property
    def outcome(self) -> Outcome:
        return "Completed" if self.status.phase == "Completed" else "Failed" if self.status.phase == "Failed" else ""

    @property
    def distributed(self) -> bool:
        return self.spec.distributed_training is not None and sum(self._sizes().values()) > 1

    def slots(self) -> list[Slot]:
        """In order of rank, or of their turn in a sweep. Raises `InvalidFieldError`."""
        self._check()
        name = self.metadata.name
        return [
            Slot(
                f"{name}-{role}-{index}" if role else f"{name}-{index}",
                role,
                {labels.JOB_NAME: name, labels.INDEX: str(index)} | ({labels.ROLE: role} if role else {}),
            )
            for role, size in self._sizes().items()
            for index in range(size)
        ]

    def part_of(self, member: Member) -> str | None:
        return ""

    def groups(self, part: str, crew: Crew) -> tuple[Group, ...] | None:
        self._check()
        if self.outcome and all(member.succeeded for member in crew.members):
            return None
        if not (training := self.spec.distributed_training):
            return (leaf(ROOT, 1, crew.members),)
        sizes = self._sizes()
        if training.workers.min_replicas is not None:
            sizes["worker"] = training.workers.min_replicas
        asked = crew.asked_minimum(sum(sizes.values()), "the pods that the RunaiJob needs")
        return tree(allotted(asked, sizes), by_role(crew.members, lambda member: member.tag(labels.ROLE) or "worker"))

    def expand(self, find: Find) -> Iterable[Object]:
        slots = self.slots() if self.spec.distributed_training else self.slots()[: self.spec.parallelism]
        templates = {role: self._template(role) for role in self._sizes()}
        return [pod_of(self, slot.name, templates[slot.role], slot.labels) for slot in slots]

    def _sizes(self) -> dict[str, int]:
        if not (training := self.spec.distributed_training):
            return {"": self.spec.completions}
        return ({"master": 1} if training.master else {}) | {"worker": training.workers.replicas}

    def _template(self, role: str) -> PodTemplate:
        """A role's template, with the labels, annotations and pod fields that it leaves to `spec.template`."""
        base, training = self.spec.template or PodTemplate(), self.spec.distributed_training
        master = training.master.template if training and training.master and role == "master" else None
        if not training or not (own := master or training.workers.template):
            return base
        blank = PodSpec()
        written = {
            name: value
            for name in blank.__struct_fields__
            if (value := getattr(own.spec, name)) != getattr(blank, name)
        }
        meta = ObjectMeta(
            labels=base.metadata.labels | own.metadata.labels,
            annotations=base.metadata.annotations | own.metadata.annotations,
        )
        return PodTemplate(metadata=meta, spec=replace(base.spec, **written))

    def _check(self) -> None:
        spec, where = self.spec, "spec.distributedTraining.workers"
        counted(spec.completions, "spec.completions")
        if training := spec.distributed_training:
            replicas, fewest = counted(training.workers.replicas, f"{where}.replicas"), training.workers.min_replicas
            if not replicas and not training.master:
                raise InvalidFieldError(f"{where}.replicas: without a master it needs at least one worker")
            if fewest is not None and not (0 if training.master else 1) <= fewest <= replicas:
                raise InvalidFieldError(f"{where}.minReplicas: {fewest} is not from 1 to its {replicas} replicas")
            if spec.completions > 1 or spec.parallelism > 1:
                raise InvalidFieldError("spec.completions and spec.parallelism do not go with spec.distributedTraining")
        for role in self._sizes():
            if not self._template(role).spec.containers:
                place = {"": "spec", "worker": where, "master": "spec.distributedTraining.master"}[role]
                raise InvalidFieldError(f"{place}.template.spec.containers is missing")
