"""RunaiJobs, Muster's own kind. `slots` lists their pods, for the workload-controller and for `muster plan`."""

import re
from collections import ChainMap
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple, cast

import msgspec
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Outcome, Role
from muster.pipeline.gangs.members import Member, by_role, gang_from_roles, leaf, spread_minimum
from muster.proto import labels, resources
from muster.proto.gangs import MAX_GANG_PODS, ROOT, Group
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.k8s.pods import PodSpec, PodTemplate
from muster.proto.manifests import Manifest, ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, pod_of
from muster.workloads.kinds.suspend import Suspendable

MAX_NAME = 63
"""Of a label's value, a hostname and a Service."""
_BEFORE_OTHERS = "1000000"


class Slot(NamedTuple):
    """A pod that a RunaiJob is to have, under a name that stays the same."""

    name: str
    role: str
    labels: dict[str, str]


class RunaiJob(resources.RunaiJob, Suspendable, kw_only=True):
    TEMPLATE_PATHS = ("spec.template", *(f"spec.distributedTraining.{role}.template" for role in ("master", "workers")))
    ROLE_LABELS = (labels.ROLE,)
    INDEX_LABELS = (labels.INDEX,)
    POOL_TOPOLOGY = True
    replaces_finished_pods = True

    @property
    def outcome(self) -> Outcome:
        return "Completed" if self.status.phase == "Completed" else "Failed" if self.status.phase == "Failed" else ""

    @property
    def has_multi_pod_gang(self) -> bool:
        return self.spec.distributed_training is not None and sum(self._sizes().values()) > 1

    @property
    def fewest_pods(self) -> int:
        """How many pods it needs in order to run."""
        return sum(self._minimums().values())

    @property
    def elastic(self) -> bool:
        return self.spec.distributed_training is not None and self.fewest_pods < sum(self._sizes().values())

    def slots(self) -> list[Slot]:
        """In order of rank, or of their turn in a sweep. Raises `InvalidFieldError`."""
        self._check()
        name = self.metadata.name
        shared = {labels.JOB_NAME: name}
        if workload_type := self.metadata.labels.get(labels.WORKLOAD_TYPE):
            shared[labels.WORKLOAD_TYPE] = workload_type
        slots = [
            Slot(
                f"{name}-{role}-{index}" if role else f"{name}-{index}",
                role,
                shared | {labels.INDEX: str(index)} | ({labels.ROLE: role} if role else {}),
            )
            for role, size in self._sizes().items()
            for index in range(size)
        ]
        if self.elastic:  # The others meet at rank 0, so it must be among the first to start.
            slots[0].labels[labels.POD_ORDER] = _BEFORE_OTHERS
        return slots

    def gang_part(self, member: Member) -> str | None:
        return ""

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        self._check()
        if not self.spec.distributed_training:
            return (leaf(ROOT, 1, gang.members),)
        minimum = gang.requested_minimum(self.fewest_pods, "the pods that the RunaiJob needs")
        minimums = spread_minimum(minimum, self._minimums())
        roles = by_role(gang.members, lambda member: member.tag(labels.ROLE) or "worker")
        # A pod that succeeded counts as a member for good, so one that has been deleted since lowers the minimum.
        succeeded, first = parse_indexes(self.status.succeeded_indexes), 0
        for role, size in self._sizes().items():
            remembered = sum(first <= rank < first + size for rank in succeeded)
            deleted = remembered - sum(member.succeeded for member in roles.get(role, ()))
            minimums[role] = max(0, minimums[role] - max(0, deleted))
            first += size
        return gang_from_roles(minimums, roles)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        slots = self.slots() if self.spec.distributed_training else self.slots()[: self.spec.parallelism]
        templates = {role: self._template(role) for role in self._sizes()}
        for role, template in templates.items():
            if template.spec.scheduler_name == PodSpec().scheduler_name:
                spec = replace(template.spec, scheduler_name=labels.SCHEDULER_NAMES[0])
                templates[role] = replace(template, spec=spec)
        return [pod_of(self, slot.name, templates[slot.role], slot.labels) for slot in slots]

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        spec = manifest["spec"]
        if spec.data.get("distributedTraining") is None:
            return [Role("spec", spec.integer("parallelism"))]
        training = spec["distributedTraining"]
        workers = training["workers"]
        master = [] if training.data.get("master") is None else [Role(training.at("master"), 1, "master")]
        return [*master, Role(workers.path, max(workers.integer("replicas"), workers.integer("maxReplicas", 0)))]

    def _sizes(self) -> dict[str, int]:
        if not (training := self.spec.distributed_training):
            return {"": self.spec.completions}
        return ({"master": 1} if training.master else {}) | {"worker": training.workers.replicas}

    def _minimums(self) -> dict[str, int]:
        if not (training := self.spec.distributed_training):
            return {"": 1}
        fewest = training.workers.min_replicas
        return self._sizes() | ({} if fewest is None else {"worker": fewest})

    def _template(self, role: str) -> PodTemplate:
        if not role:
            return self.spec.template or PodTemplate()
        template = role_template(ManifestMap(msgspec.to_builtins(self.spec)), role)
        meta = ObjectMeta(labels=template.labels.texts(), annotations=template.annotations.texts())
        return PodTemplate(metadata=meta, spec=msgspec.convert(stated_fields(template.spec), PodSpec))

    def _check(self) -> None:
        spec, where = self.spec, "spec.distributedTraining.workers"
        checked_count(spec.completions, "spec.completions")
        if training := spec.distributed_training:
            replicas = checked_count(training.workers.replicas, f"{where}.replicas")
            fewest = training.workers.min_replicas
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
        self._check_name()

    def _check_name(self) -> None:
        name, longest, why = self.metadata.name, MAX_NAME, "it is a label of its pods"
        if training := self.spec.distributed_training:
            longest -= len(f"-worker-{max(0, training.workers.replicas - 1)}")
            why = "it starts the hostnames of its pods"
            if name[:1].isdigit() or "." in name:
                raise InvalidFieldError("metadata.name: it names a Service, so start with a letter and use no dot")
        if len(name) > longest:
            raise InvalidFieldError(f"metadata.name: {why}, so it may have {longest} characters, not {len(name)}")


class InheritingTemplate(NamedTuple):
    """A role's template. All but `metadata` read from `spec.template` what it leaves out, and write to the role's."""

    metadata: ManifestMap
    labels: ManifestMap
    annotations: ManifestMap
    spec: ManifestMap


def role_template(job_spec: ManifestMap, role: str) -> InheritingTemplate:
    """What a role's pods are made from, for the workload-controller, for policies and for `muster plan` alike.

    A master without a template has the workers'. Blank fields that hide inherited ones are deleted from `job_spec`.
    """
    base, training = job_spec["template"], job_spec["distributedTraining"]
    holders = (training["master"], training["workers"]) if role == "master" else (training["workers"],)
    own = next((each["template"] for each in holders if each.data.get("template") is not None), base)
    metadata, spec = own["metadata"], own["spec"]
    if own is base:
        return InheritingTemplate(metadata, metadata["labels"], metadata["annotations"], spec)
    for key in stated_fields(base["spec"]).keys() - stated_fields(spec).keys():
        spec.data.pop(key, None)
    tags, annotations = (_over(metadata[key], base["metadata"][key]) for key in ("labels", "annotations"))
    return InheritingTemplate(metadata, tags, annotations, _over(spec, base["spec"]))


def stated_fields(pod_spec: ManifestMap) -> Manifest:
    """The fields that are not blank. False and 0 are choices, and the default scheduler is none."""
    return {
        key: value
        for key, value in pod_spec.data.items()
        if value not in (None, "", [], {}) and (key, value) != ("schedulerName", "default-scheduler")
    }


def _over(own: ManifestMap, base: ManifestMap) -> ManifestMap:
    """Reads from both, and writes to the first."""
    if not base.data:
        return own
    own.attach()
    return ManifestMap(cast("Manifest", ChainMap(own.data, base.data)), own.path)


def parse_indexes(text: str) -> set[int]:
    """Reads `0-3,7`."""
    indexes: set[int] = set()
    end = 0
    for first, last in sorted((int(a), int(b or a)) for a, b in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", text)):
        indexes.update(range(max(first, end), min(last, MAX_GANG_PODS) + 1))
        end = max(end, last + 1)
    return indexes


def format_indexes(indexes: Iterable[int]) -> str:
    by_run = groupby(enumerate(sorted(indexes)), lambda pair: pair[1] - pair[0])
    runs = ([index for _, index in run] for _, run in by_run)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
