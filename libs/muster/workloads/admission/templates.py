"""A common view of a pod and of a workload's pod templates."""

from typing import NamedTuple

from muster.proto.manifests import Section
from muster.workloads.kinds import Workload

DEFAULT_SCHEDULER = "default-scheduler"
_BARE_SPEC = ".spec.podSpec"


class Template(NamedTuple):
    metadata: Section
    spec: Section
    annotations: Section
    containers: list[Section]
    """Init containers come last. By default, a fraction goes to the first."""

    @property
    def scheduler(self) -> str:
        return self.spec.text("schedulerName") or DEFAULT_SCHEDULER

    def container(self, name: str) -> Section | None:
        """The container of that name, or the first if `name` is empty."""
        return next((each for each in self.containers if not name or each.text("name") == name), None)


def template_of(metadata: Section, spec: Section) -> Template:
    return Template(metadata, spec, metadata["annotations"], spec.items("containers") + spec.items("initContainers"))


def templates_of(workload: Section, adapter: type[Workload]) -> dict[str, Template]:
    """A workload's templates, by the path of their spec. A bare `podSpec` has its metadata on the item above."""
    found = []
    for path in adapter.TEMPLATES:
        if path.endswith(_BARE_SPEC):
            holders = workload.find(path.removesuffix(_BARE_SPEC))
            found += [template_of(holder, holder["spec"]["podSpec"]) for holder in holders]
        else:
            found += [template_of(holder["metadata"], holder["spec"]) for holder in workload.find(path)]
    return {template.spec.path: template for template in found}
