"""Builds one `Gang` message from the gang's pods, their owners and their kind's adapter."""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from msgspec.structs import replace

from muster.pipeline.gangs import options as fields
from muster.pipeline.gangs.adapter import GangInput
from muster.pipeline.gangs.members import Member, TemplateInfo, leaf
from muster.pipeline.gangs.membership import GangKey, GangName
from muster.pipeline.gangs.options import OptionFields, Priority, SchedulingOptions, labelled_type
from muster.pipeline.gangs.ownership import Owner, OwnerChain, OwnerGraph
from muster.pipeline.gangs.pod_groups import PodGroupAdapter
from muster.pipeline.gangs.registry import GangLabelScheme, Registry
from muster.proto.gangs import MAX_GANG_PODS, MAX_GROUPS, ROOT, Clique, Gang, Group, Revision, WorkloadType
from muster.proto.labels import POD_GROUP
from muster.proto.uids import derived_uid
from muster.proto.units import InvalidFieldError, errors_at, parse_duration_ms
from muster.proto.workload_types import TYPES


class GangBuilder:
    """`anchor` is the object whose adapter gives the gang its shape, if there is one.

    `oldest` may be a pod that has gone, so that a gang keeps its queue and priority while its pods are recreated.
    """

    def __init__(
        self,
        key: GangKey,
        anchor: Owner | None,
        members: Mapping[str, Member],
        oldest: Member | None,
        graph: OwnerGraph,
        registry: Registry,
    ) -> None:
        self._registry = registry
        self._key, self._anchor, self._members, self._oldest, self._graph = key, anchor, members, oldest, graph
        lead = anchor or oldest
        assert lead
        self._lead, self._named = lead, key.anchor if isinstance(key.anchor, GangName) else None
        start = anchor.reference if anchor and not members and not self._named else oldest and oldest.controller
        self._chain = graph.chain(lead.namespace, start)
        # One pod for each template, the oldest first. A later one supplies the options that an earlier one lacks.
        firsts = {pod.template: pod for pod in sorted(members.values(), reverse=True)} if len(members) > 1 else {}
        self._samples = sorted(firsts.values()) or ([oldest] if oldest else [])
        described = [anchor] if anchor and self._named else []
        self._owners = [*described, *reversed(self._chain.owners)]
        self._owner_sources: list[tuple[str, OptionFields]] = [owner.source for owner in self._owners]
        self._options = SchedulingOptions(*self._owner_sources, *(pod.source for pod in self._samples))

    def gang(self, classes: Mapping[str, Priority]) -> Gang | None:
        """None if the gang is over."""
        options, anchor, lead, named, part = self._options, self._anchor, self._lead, self._named, self._key.part
        options.note(self._chain.problem)
        for owner in self._owners:
            options.note(owner.problem and f"{owner.source[0]}: {owner.problem}")
        if (groups := self._groups()) is None:
            return None
        template = self._oldest.template if self._oldest else None
        priority = options.priority(classes, template.priority if template else None, self._default_class(template))
        chains = [self._graph.chain(lead.namespace, pod.controller) for pod in self._samples] or [self._chain]
        present = chains if self._members or not named else []
        workload = self._chain.top or lead.reference
        runs_below_minimum = any(owner.adapter.scheduling.runs_below_minimum for owner in self._owners)
        never_preempts = any(pod.template.never_preempts for pod in self._samples)
        grace_ms = options.get(fields.GRACE, parse_duration_ms)
        distributed = len(groups) > 2 or sum(group.min_pods for group in groups if group.name or not groups[1:]) > 1
        return Gang(
            id=self._id(),
            namespace=lead.namespace,
            name=named.name[:253] if named else lead.reference.name + f"-{part}" * bool(part),
            workload=workload,
            made_from=anchor.reference if anchor else workload if named else None,
            workload_type=self._workload_type(template),
            created_ms=self._created_ms(),
            pod_group=named.name[:253] if named and named.kind is PodGroupAdapter else "",
            queue=options.get(fields.QUEUE, str) or "",
            fallback_queue=options.fallback_queue(),
            foreign_queue=options.get(fields.FOREIGN_QUEUE, str) or "",
            pools=options.get(fields.POOLS, fields.pool_names) or (),
            priority=priority,
            preemptible=options.preemptible(priority),
            preempts=not (options.never_preempts(classes) or never_preempts),
            revision=self._revision(),
            movable=all(owner.adapter.survives_eviction for chain in present for owner in chain.owners),
            max_runtime_ms=options.max_runtime_ms(self._deadline_seconds(chains)),
            broken_grace_ms=-1 if runs_below_minimum and grace_ms is None else grace_ms,
            pool_topology=distributed and self._wants_pool_topology(),
            clique=self._clique(distributed),
            # Last, since reading the fields above is what finds the problems.
            groups=(Group(pod_uids=tuple(sorted(self._members))),) if options.problem else groups,
            problem=options.problem,
        )

    def _id(self) -> str:
        if (named := self._named) and not self._anchor:
            return derived_uid(f"Missing{named.kind.KIND.group if named.kind else ''}", named.namespace, named.name)
        uid, part = self._lead.uid, self._key.part
        return derived_uid("Part", uid, part) if part else uid

    def _groups(self) -> tuple[Group, ...] | None:
        options, source = self._options, self._lead.source[0]
        members = [self._members[uid] for uid in sorted(self._members)]
        try:
            if len(members) > MAX_GANG_PODS:
                raise InvalidFieldError(f"a gang has at most {MAX_GANG_PODS} pods")
            if self._anchor:
                if self._anchor.adapter.outcome and all(member.succeeded for member in members):
                    return None
                below = (link.adapter for link in self._graph.children(self._anchor.uid) if isinstance(link, Owner))
                gang = GangInput(members, list(below), bool(options.get(fields.TOPOLOGY, bool)), options.min_member)
                groups = self._anchor.adapter.groups(self._key.part, gang)
            elif self._named:
                groups = (leaf(ROOT, self._minimum_in_tags(self._named, members), members),)
            else:
                groups = self._alone(members[0])
            return groups and self._with_topology(_checked(groups))
        except InvalidFieldError as error:
            options.note(f"{source}: {error}")
            return ()

    def _alone(self, pod: Member) -> tuple[Group, ...] | None:
        self._options.min_member(1, "one, and a gang of several pods needs a Job or a PodGroup")
        return None if pod.succeeded else (Group(pod_uids=(pod.uid,)),)

    def _minimum_in_tags(self, name: GangName, members: list[Member]) -> int:
        assert self._oldest
        followed = (each for each in self._registry.schemes_of(self._oldest) if each.kind is name.kind)
        scheme = next(followed, GangLabelScheme(POD_GROUP))
        if scheme.infer_minimum:
            return scheme.infer_minimum(members)
        if text := scheme.minimum_tag and self._oldest.tag(scheme.minimum_tag):
            with errors_at(scheme.minimum_tag):
                return fields.pod_count(text)
        if not name.kind:
            raise InvalidFieldError(f"{scheme.name_tag} needs {scheme.minimum_tag} beside it")
        kind = name.kind.KIND
        what = kind.name if name.kind is PodGroupAdapter else f"{kind.name} ({kind.group})"
        raise InvalidFieldError(f"{scheme.name_tag}: there is no {what} {name.name[:253]!r} in its namespace")

    def _with_topology(self, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        """Annotations on a workload are for all its pods. On the templates of only some roles, they are for those."""
        root, *others = groups
        if not others or self._named:
            rule = root.topology or self._options.topology()
            return (replace(root, topology=rule), *others) if rule else groups
        rules = {}
        for group in others:
            if group.pod_uids:
                options = SchedulingOptions(self._members[group.pod_uids[0]].source, *self._owner_sources)
                rules[group.name] = options.topology()
                self._options.note(options.problem)
        whole = SchedulingOptions(*self._owner_sources).topology()
        if not whole and len(set(rules.values())) == 1:
            whole = next(iter(rules.values()))
        own = (replace(g, topology=rule) if (rule := rules.get(g.name)) not in (None, whole) else g for g in others)
        return replace(root, topology=whole), *own

    def _revision(self) -> Revision | None:
        """Set by the highest owner with rolling updates: each of Knative's revisions has a Deployment of its own."""
        found, below = None, None
        for link in self._chain.links:
            if isinstance(link, Owner) and self._oldest and (name := link.adapter.revision_of(self._oldest, below)):
                found = Revision(rollout=link.uid, name=name)
            below = link.reference
        return found

    def _created_ms(self) -> int:
        """When the workload was submitted. Each run of a recurring one is submitted anew."""
        if self._named:
            return self._lead.created_ms
        once = takewhile(lambda owner: not owner.adapter.IS_RECURRING, self._chain.owners)
        return min([self._lead.created_ms, *(owner.created_ms for owner in once)])

    def _workload_type(self, template: TemplateInfo | None) -> WorkloadType:
        for adapter in (owner.adapter for owner in self._owners):
            if labelled_type(adapter.metadata) or adapter.TYPE != "training" or adapter.PRIORITY_CLASS:
                return adapter.workload_type
        return template.workload_type if template else "training"

    def _default_class(self, template: TemplateInfo | None) -> str:
        for owner in self._owners:
            workload_type = labelled_type(owner.adapter.metadata)
            if name := TYPES[workload_type].priority_class if workload_type else owner.adapter.PRIORITY_CLASS:
                return name
        return template.default_class if template else TYPES["training"].priority_class

    def _deadline_seconds(self, chains: list[OwnerChain]) -> int | None:
        """When the last of its pods must have ended."""
        deadlines = []
        for index, chain in enumerate(chains):
            adapters = [owner.adapter for owner in chain.owners]
            replaces_finished_pods = any(adapter.replaces_finished_pods for adapter in adapters)
            own = (
                self._samples[index].template.deadline_seconds if self._samples and not replaces_finished_pods else None
            )
            of_owners = filter(None, (each.scheduling.deadline_seconds for each in adapters))
            deadlines.append(min(of_owners, default=own) or 0)
        return max(deadlines) if all(deadlines) else None

    def _wants_pool_topology(self) -> bool:
        stated = self._options.get(fields.POOL_TOPOLOGY, fields.yes_or_no)
        return bool(self._anchor and self._anchor.adapter.POOL_TOPOLOGY) if stated is None else stated

    def _clique(self, distributed: bool) -> Clique:
        stated = self._options.get(fields.CLIQUE, fields.clique) or "Preferred"
        applies = distributed and any(pod.template.uses_gpus for pod in self._samples)
        return stated if applies or stated == "Required" else "None"


def _checked(groups: tuple[Group, ...]) -> tuple[Group, ...]:
    if len(groups) > MAX_GROUPS + 1:
        raise InvalidFieldError(f"it needs {len(groups) - 1} sub-groups, and a gang has at most {MAX_GROUPS}")
    if len(groups) > 1 and (repeated := [n for n, count in Counter(g.name for g in groups).items() if count > 1]):
        raise InvalidFieldError(f"the name {repeated[0][:63]!r} of one of its groups is empty or repeated")
    return groups
