"""Grove. A gang is described by its PodGang, which pods name in a label and which is none of their owners."""

from collections.abc import Iterable, Iterator

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Role, SchedulingFields, Workload
from muster.pipeline.gangs.members import by_role, leaf
from muster.pipeline.gangs.registry import GangLabelScheme
from muster.proto.gangs import Group, TopologyRule
from muster.proto.k8s.meta import Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import PodSpec, PodTemplate
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, child_of, pod_of
from muster.workloads.kinds.suspend import Scalable

POD_GANG, POD_CLIQUE = "grove.io/podgang", "grove.io/podclique"


class Levels(Fields, kw_only=True):
    """Node labels."""

    required: str = ""
    preferred: str = ""


class Constraint(Fields, kw_only=True):
    pack_constraint: Levels = field(default_factory=Levels)


class _Constrained(Fields, kw_only=True):
    topology_constraint: Constraint = field(default_factory=Constraint)

    @property
    def rule(self) -> TopologyRule | None:
        pack = self.topology_constraint.pack_constraint
        return TopologyRule(required=pack.required, preferred=pack.preferred) if pack != Levels() else None


class PodGangGroup(_Constrained, kw_only=True):
    name: str = ""
    min_replicas: int = 0


class GroupConfig(_Constrained, kw_only=True):
    name: str = ""
    pod_group_names: list[str] = []


class PodGangSpec(_Constrained, kw_only=True):
    priority_class_name: str = ""
    podgroups: list[PodGangGroup] = []
    topology_constraint_group_configs: list[GroupConfig] = []


class PodGang(Workload, kw_only=True):
    KIND = Kind("scheduler.grove.io/v1alpha1", "PodGang", "podgangs", namespaced=True)
    OWNS_PODS = False
    TAGS = (POD_CLIQUE,)
    spec: PodGangSpec = field(default_factory=PodGangSpec)

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields(priority_class=self.spec.priority_class_name)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        """Grove gates a pod until it is listed here, so one that is not listed is never needed."""
        spec, roles = self.spec, by_role(gang.members, lambda member: member.tag(POD_CLIQUE) or "unlisted")
        groups, parents, known = [Group(topology=spec.rule)], {}, {each.name for each in spec.podgroups}
        for position, config in enumerate(spec.topology_constraint_group_configs):
            name = f"{config.name or position}/all"
            for member in config.pod_group_names:
                if member not in known or member in parents:
                    where = f"spec.topologyConstraintGroupConfigs[{config.name}].podGroupNames"
                    raise InvalidFieldError(f"{where}: {member!r} is not in spec.podgroups, or is named twice")
                parents[member] = name
            groups += [Group(name=name, topology=config.rule)] if config.pod_group_names else []
        for each in spec.podgroups:
            minimum = checked_count(each.min_replicas, f"spec.podgroups[{each.name}].minReplicas")
            made = leaf(each.name, minimum, roles.pop(each.name, ()), parents.get(each.name, ""))
            groups.append(replace(made, topology=each.rule))
        return *groups, *(leaf(name, 0, members) for name, members in sorted(roles.items()))


GANG_LABEL_SCHEMES = [GangLabelScheme(POD_GANG, PodGang, outranks_owners=True)]


class CliqueSpec(Fields, kw_only=True):
    replicas: int = 1
    min_available: int | None = None
    pod_spec: PodSpec = field(default_factory=PodSpec)


class CliqueTemplate(Fields, kw_only=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    spec: CliqueSpec = field(default_factory=CliqueSpec)


class ScalingGroup(Fields, kw_only=True):
    name: str = ""
    clique_names: list[str] = []
    replicas: int = 1
    min_available: int = 1


class SetTemplate(Fields, kw_only=True):
    priority_class_name: str = ""
    cliques: list[CliqueTemplate] = []
    pod_clique_scaling_groups: list[ScalingGroup] = []


class SetSpec(Fields, kw_only=True):
    replicas: int = 0
    template: SetTemplate = field(default_factory=SetTemplate)


_Cliques = dict[str, CliqueTemplate]


class PodCliqueSet(Scalable, kw_only=True):
    KIND = Kind("grove.io/v1alpha1", "PodCliqueSet", "podcliquesets", namespaced=True)
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    TEMPLATE_PATHS = ("spec.template.cliques.*.spec.podSpec",)
    spec: SetSpec = field(default_factory=SetSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        for replica in range(checked_count(self.spec.replicas, "spec.replicas")):
            for name, cliques in self._gangs(f"{self.metadata.name}-{replica}"):
                yield from self._gang(name, cliques)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        spec, copies = manifest["spec"], dict[str, int]()
        for group in spec["template"].list_of_maps("podCliqueScalingGroups"):
            for name in map(str, names if isinstance(names := group.data.get("cliqueNames"), list) else ()):
                copies[name] = copies.get(name, 0) + max_replicas(group)
        return [
            Role(each.path, spec.integer("replicas") * copies.get(each.text("name"), 1) * max_replicas(each["spec"]))
            for each in spec["template"].list_of_maps("cliques")
        ]

    def _gangs(self, base_name: str) -> Iterator[tuple[str, _Cliques]]:
        """The base gang, and one for each replica of a scaling group beyond its minimum."""
        by_name = {clique.name: clique for clique in self.spec.template.cliques}
        scaling = self.spec.template.pod_clique_scaling_groups
        scaled = {name for group in scaling for name in group.clique_names}
        if unknown := scaled - by_name.keys():
            raise InvalidFieldError(f"spec.template.podCliqueScalingGroups: there is no clique {min(unknown)!r}")
        base = {f"{base_name}-{name}": clique for name, clique in by_name.items() if name not in scaled}
        for group in scaling:
            prefix = f"{base_name}-{group.name}"
            where = f"spec.template.podCliqueScalingGroups[{group.name}].replicas"
            for index in range(checked_count(group.replicas, where)):
                cliques = {f"{prefix}-{index}-{name}": by_name[name] for name in group.clique_names}
                if index < group.min_available:
                    base |= cliques
                else:
                    yield f"{prefix}-{index - group.min_available}", cliques
        yield base_name, base

    def _gang(self, name: str, cliques: _Cliques) -> Iterator[Object]:
        groups = [
            PodGangGroup(name=key, min_replicas=clique.spec.min_available or clique.spec.replicas)
            for key, clique in cliques.items()
        ]
        spec = PodGangSpec(priority_class_name=self.spec.template.priority_class_name, podgroups=groups)
        yield child_of(self, PodGang, name, spec=spec)
        for key, clique in cliques.items():
            meta = ObjectMeta(labels=clique.labels, annotations=clique.annotations)
            template = PodTemplate(metadata=meta, spec=clique.spec.pod_spec)
            where = f"spec.template.cliques[{clique.name}].spec.replicas"
            for index in range(checked_count(clique.spec.replicas, where)):
                yield pod_of(self, f"{key}-{index}", template, {POD_GANG: name, POD_CLIQUE: key})


class PodClique(Workload, kw_only=True):
    KIND = Kind("grove.io/v1alpha1", "PodClique", "podcliques", namespaced=True)
    SCALE_PATH = Scalable.SCALE_PATH
    READMIT_ON_CHANGE = ("spec.autoScalingConfig", "spec.scaleConfig")

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [Role("spec", max_replicas(manifest["spec"]))]


class PodCliqueScalingGroup(PodClique, kw_only=True):
    KIND = Kind("grove.io/v1alpha1", "PodCliqueScalingGroup", "podcliquescalinggroups", namespaced=True)


def max_replicas(spec: ManifestMap) -> int:
    """The replicas of one of Grove's or Dynamo's components, or its autoscaler's maximum."""
    scalers = (spec[key] for key in ("autoScalingConfig", "scaleConfig", "autoscaling"))
    maxima = (each.integer("maxReplicas", 0) for each in scalers if each.data.get("enabled") is not False)
    return max(spec.integer("replicas"), *maxima, 0)
