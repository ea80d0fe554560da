"""The labels and PodGroups by which pods name their gang for Volcano, Kueue, the coscheduling plugin and SkyPilot."""

from collections.abc import Sequence

from msgspec import field

from muster.pipeline.gangs.adapter import GangInput, SchedulingFields, Workload
from muster.pipeline.gangs.members import Member, leaf
from muster.pipeline.gangs.registry import GangLabelScheme
from muster.proto.gangs import ROOT, Group
from muster.proto.k8s.meta import Fields, Kind
from muster.proto.k8s.pods import PodSpec
from muster.workloads.kinds.expansion import checked_count

SKYPILOT_LABELS = ("skypilot-cluster-name", "skypilot-cluster")
"""SkyPilot makes a cluster of bare pods, `NAME-head` and `NAME-worker1` on. The second label is deprecated."""
HAS_PEERS = "skypilot: has peers"
"""A tag of Muster's own, which no label can be."""


class ForeignSpec(Fields, kw_only=True):
    min_member: int = 1
    queue: str = ""
    priority_class_name: str = ""


class VolcanoPodGroup(Workload, kw_only=True):
    KIND = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups", namespaced=True)
    OWNS_PODS = False
    spec: ForeignSpec = field(default_factory=ForeignSpec)

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields(self.spec.queue, self.spec.priority_class_name)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        return (leaf(ROOT, checked_count(self.spec.min_member, "spec.minMember"), gang.members),)


class CoschedulingPodGroup(VolcanoPodGroup, kw_only=True):
    KIND = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", namespaced=True)


def _peer_tag(spec: PodSpec) -> tuple[tuple[str, str], ...]:
    """Only the pods of a cluster with several nodes have an anti-affinity to their own cluster."""
    apart = spec.affinity and spec.affinity.pod_anti_affinity
    selectors = (each.pod_affinity_term.label_selector for each in (apart.preferred if apart else ()))
    has_peers = any(rule.key in SKYPILOT_LABELS for each in selectors if each for rule in each.match_expressions)
    return ((HAS_PEERS, "true" if has_peers else ""),)


def _cluster_size(members: Sequence[Member]) -> int:
    """No pod says how many there are, but a worker's number implies those before it."""
    numbers = (member.name.rpartition("-worker")[2] for member in members)
    fewest = 2 if any(member.tag(HAS_PEERS) for member in members) else 1
    return max(
        [fewest, len(members), *(int(number) + 1 for number in numbers if number.isdecimal() and len(number) < 5)]
    )


_VOLCANO_MINIMUM = "scheduling.volcano.sh/group-min-member"
_LEGACY_MINIMUM = "pod-group.scheduling.sigs.k8s.io/min-available"
GANG_LABEL_SCHEMES = (
    GangLabelScheme("scheduling.k8s.io/group-name", VolcanoPodGroup, _VOLCANO_MINIMUM),
    GangLabelScheme("scheduling.volcano.sh/group-name", VolcanoPodGroup, _VOLCANO_MINIMUM),
    GangLabelScheme("scheduling.x-k8s.io/pod-group", CoschedulingPodGroup),
    GangLabelScheme("pod-group.scheduling.sigs.k8s.io/name", None, _LEGACY_MINIMUM),
    GangLabelScheme("kueue.x-k8s.io/pod-group-name", None, "kueue.x-k8s.io/pod-group-total-count"),
    *(GangLabelScheme(label, infer_minimum=_cluster_size, spec_tags=_peer_tag) for label in SKYPILOT_LABELS),
)
