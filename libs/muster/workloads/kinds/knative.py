"""Knative Serving: a gang for each revision."""

import re
from collections.abc import Iterable

from msgspec import field

from muster.pipeline.gangs.adapter import UNBOUNDED, GangInput, ObjectLookup, Role, SchedulingFields, Workload
from muster.pipeline.gangs.members import Member, leaf
from muster.proto.gangs import ROOT, Group
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import PodSpec, PodTemplate
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.apps import Deployment, ReplicasSpec
from muster.workloads.kinds.expansion import checked_count, child_of

_API = "serving.knative.dev/v1"
MIN_SCALE, MAX_SCALE, INITIAL_SCALE = (
    (f"autoscaling.knative.dev/{name}-scale", f"autoscaling.knative.dev/{name}Scale")
    for name in ("min", "max", "initial")
)
"""Each annotation has two spellings."""


class _Serving(Workload, kw_only=True):
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    PRIORITY_CLASS = "inference"
    ANNOTATIONS = (*MIN_SCALE, *MAX_SCALE, *INITIAL_SCALE)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        holder = manifest["spec"]["template"] if cls.TEMPLATE_PATHS else manifest
        annotations = holder["metadata"]["annotations"]
        return [Role("spec", max(scale(annotations, MAX_SCALE) or UNBOUNDED, scale(annotations, INITIAL_SCALE)))]


class Revision(_Serving, kw_only=True):
    KIND = Kind(_API, "Revision", "revisions", namespaced=True)
    # Its pods serve independently, and a few are better than none.
    scheduling = SchedulingFields(runs_below_minimum=True)
    spec: PodSpec = field(default_factory=PodSpec)

    def gang_part(self, member: Member) -> str | None:
        return ""

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        """Knative may start below min-scale, and scales a revision without traffic below it."""
        scales = [child.spec.replicas for child in gang.children if isinstance(child, Deployment)]
        minimum = min(self._min_scale(), max(*scales, len(gang.members), 1)) if scales else self._min_scale()
        return (leaf(ROOT, minimum, gang.members),) if gang.members or any(scales) else None

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        template = PodTemplate(metadata=self.metadata, spec=self.spec)
        spec = ReplicasSpec(replicas=self._min_scale(), template=template)
        yield child_of(self, Deployment, f"{self.metadata.name}-deployment", spec=spec)

    def _min_scale(self) -> int:
        for key in MIN_SCALE:
            if (text := self.metadata.annotations.get(key)) is not None:
                if not text.isdecimal() or len(text) > 9:
                    raise InvalidFieldError(f"annotation {key}: {text[:40]!r} is not a whole number")
                return max(checked_count(int(text), f"annotation {key}"), 1)
        return 1


class ServiceSpec(Fields, kw_only=True):
    template: PodTemplate = field(default_factory=PodTemplate)


class Configuration(_Serving, kw_only=True):
    KIND = Kind(_API, "Configuration", "configurations", namespaced=True)
    TEMPLATE_PATHS = ("spec.template",)
    REVISION_KIND = "Revision"
    spec: ServiceSpec = field(default_factory=ServiceSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        meta, spec = self.spec.template.metadata, self.spec.template.spec
        name = meta.name or f"{self.metadata.name}-00001"
        yield child_of(self, Revision, name, meta.labels, meta.annotations, spec=spec)


class KnativeService(Configuration, kw_only=True):
    KIND = Kind(_API, "Service", "services", namespaced=True)


def scale(annotations: ManifestMap, keys: Iterable[str]) -> int:
    """The number in one of the autoscaler's annotations, as Knative parses it, or 0."""
    return next((int(text) for text in map(annotations.text, keys) if re.fullmatch(r"\+?0*[0-9]{1,10}", text[:100])), 0)
