"""DaemonSets, whose pods take room on every node that suits them."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import PodTemplate


class DaemonSetSpec(Fields, kw_only=True):
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class DaemonSet(Object, kw_only=True):
    KIND = Kind("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
    spec: DaemonSetSpec = msgspec.field(default_factory=DaemonSetSpec)
