"""Decides which workloads a caller may read, and hides the names of the others in explanations."""

from msgspec.structs import replace

from muster.api.cluster.org_units import OrgUnit, OrgUnits, Scope
from muster.api.web.access import Caller, Right
from muster.proto.units import to_ms
from muster.proto.visibility import MaySee, Party, only_own, text_for
from muster.proto.workloads import WorkloadReport

_READ = Right("workloads", "read")


class Visibility:
    """Make one for each response. It caches the result of the caller's access rules for each project."""

    def __init__(self, caller: Caller, org_units: OrgUnits) -> None:
        self._caller, self._org_units = caller, org_units
        self._known: dict[Scope, bool] = {}

    def workload(self, report: WorkloadReport) -> bool:
        return self._may_read(self._org_units.scope_of_workload(report.project, report.project_uid))

    def namespace(self, name: str) -> bool:
        return self.party(Party(namespace=name))

    def party(self, party: Party, at_ms: int | None = None) -> bool:
        """Whether the caller may see it. Text written at `at_ms` is never about a later project of the same name."""
        org_units = self._org_units
        project = (
            org_units.project_of_namespace(party.namespace) if party.namespace else org_units.projects.get(party.queue)
        )
        if project and (at_ms is None or self._existed(project, at_ms)):
            return self._may_read(project.scope)
        return self._may_read(org_units.cluster_scope)

    def about(self, namespace: str, queue: str, at_ms: int) -> MaySee:
        """Which names may be shown in text that was written at `at_ms` about a workload that the caller may read."""
        is_own = only_own(namespace, queue)
        return lambda party: is_own(party) or self.party(party, at_ms)

    def reasons_of(self, report: WorkloadReport) -> WorkloadReport:
        """The report, with the names in its explanation and message that the caller may see, and no others."""
        if not (full := report.named_explanation or report.explanation):
            return report
        may_see = self.about(report.namespace, report.queue, report.changed_ms)
        shown = full.redacted(may_see)
        return replace(report, explanation=shown, named_explanation=None, message=text_for(may_see, str(shown)))

    def _existed(self, project: OrgUnit, at_ms: int) -> bool:
        stored = self._org_units.watch.projects.get(project.name)
        created = stored and stored.metadata.creation_timestamp
        return bool(created and to_ms(created) <= at_ms)

    def _may_read(self, scope: Scope) -> bool:
        if scope not in self._known:
            self._known[scope] = self._caller.may(_READ, scope)
        return self._known[scope]
