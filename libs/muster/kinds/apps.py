"""Deployments, ReplicaSets, StatefulSets and Kubeflow's Notebooks. Each of their pods is a gang by itself."""

from collections.abc import Iterable

from msgspec import field

from muster.kinds.making import counted, made_by, pod_of, tagged
from muster.kinds.switches import Scalable
from muster.kinds.workload import Find, Patch, Workload
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import PodTemplate

NOTEBOOK_STOPPED = "kubeflow-resource-stopped"


class ReplicasSpec(Fields, kw_only=True):
    replicas: int = 1
    template: PodTemplate = field(default_factory=PodTemplate)


class ReplicaSet(Scalable, kw_only=True):
    KIND = Kind("apps/v1", "ReplicaSet", "replicasets", namespaced=True)
    TEMPLATES = ("spec.template",)
    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    def expand(self, find: Find) -> Iterable[Object]:
        for index in range(counted(self.spec.replicas, "spec.replicas")):
            yield pod_of(self, f"{self.metadata.name}-{index}", self.spec.template)


class Deployment(ReplicaSet, kw_only=True):
    KIND = Kind("apps/v1", "Deployment", "deployments", namespaced=True)
    PURPOSE = "inference"
    PRIORITY_CLASS = "inference"

    def expand(self, find: Find) -> Iterable[Object]:
        template = tagged(self.spec.template, {"pod-template-hash": "planned"})
        spec = ReplicasSpec(replicas=counted(self.spec.replicas, "spec.replicas"), template=template)
        yield made_by(self, ReplicaSet, self.metadata.name, spec=spec)


class StatefulSet(ReplicaSet, kw_only=True):
    KIND = Kind("apps/v1", "StatefulSet", "statefulsets", namespaced=True)


class Notebook(Workload, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "Notebook", "notebooks", namespaced=True)
    PURPOSE = "workspace"
    PRIORITY_CLASS = "build"
    TEMPLATES = ("spec.template",)
    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    @property
    def stopped(self) -> bool:
        return NOTEBOOK_STOPPED in self.metadata.annotations

    def stop_patch(self, now: str) -> Patch | None:
        return {"metadata": {"annotations": {NOTEBOOK_STOPPED: now}}}

    def resume_patch(self) -> Patch | None:
        return {"metadata": {"annotations": {NOTEBOOK_STOPPED: None}}}

    def expand(self, find: Find) -> Iterable[Object]:
        meta = self.metadata
        copied = {key: text for key, text in meta.annotations.items() if "kubectl" not in key and "notebook" not in key}
        template = tagged(self.spec.template, meta.labels | {"notebook-name": meta.name}, copied)
        yield made_by(self, StatefulSet, meta.name, spec=ReplicasSpec(template=template))
