"""A common view of a pod and of a workload's pod templates."""

from typing import NamedTuple

from muster.proto.manifests import ManifestMap
from muster.workloads.kinds import Workload

DEFAULT_SCHEDULER = "default-scheduler"
_BARE_SPEC = ".spec.podSpec"


class Template(NamedTuple):
    metadata: ManifestMap
    spec: ManifestMap
    annotations: ManifestMap
    containers: list[ManifestMap]
    """Init containers come last. By default, a fraction goes to the first."""

    @property
    def scheduler(self) -> str:
        return self.spec.text("schedulerName") or DEFAULT_SCHEDULER

    def container(self, name: str) -> ManifestMap | None:
        """The container of that name, or the first if `name` is empty."""
        return next((each for each in self.containers if not name or each.text("name") == name), None)


def template_of(metadata: ManifestMap, spec: ManifestMap) -> Template:
    containers = spec.list_of_maps("containers") + spec.list_of_maps("initContainers")
    return Template(metadata, spec, metadata["annotations"], containers)


def templates_of(workload: ManifestMap, adapter: type[Workload]) -> dict[str, Template]:
    """A workload's templates, by the path of their spec. A bare `podSpec` has its metadata on the item above."""
    found = []
    for path in adapter.TEMPLATE_PATHS:
        if path.endswith(_BARE_SPEC):
            holders = workload.find(path.removesuffix(_BARE_SPEC))
            found += [template_of(holder, holder["spec"]["podSpec"]) for holder in holders]
        else:
            found += [template_of(holder["metadata"], holder["spec"]) for holder in workload.find(path)]
    return {template.spec.path: template for template in found}
