"""Departments and projects (org units), with the numeric ids that the API gives their Kubernetes objects."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from muster.infra.database import Pool
from muster.infra.runtime import Runtime
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.resources import DEFAULT_DEPARTMENT

Scope = tuple[str, ...]
"""The ids of a cluster, a department in it and a project in that, as far down as the scope goes."""
TENANT: Scope = ()

WATCH_WAIT_SECONDS = 5

_ASSIGN_IDS = """
WITH added AS (
    INSERT INTO org_units (cluster_id, uid)
    SELECT $1, uid FROM unnest($2::text[]) AS uid
    WHERE uid NOT IN (SELECT uid FROM org_units WHERE cluster_id = $1)
    ON CONFLICT (cluster_id, uid) DO UPDATE SET uid = excluded.uid RETURNING id, uid
)
SELECT id, uid FROM added UNION SELECT id, uid FROM org_units WHERE cluster_id = $1 AND uid = ANY($2)
"""


class NotFoundError(Exception):
    """An id that a request gives is unknown. The caller gets a 404 with this message."""


@dataclass(frozen=True)
class OrgUnit:
    type: Literal["department", "project"]
    id: str
    name: str
    scope: Scope


class OrgUnits:
    """An id belongs to a UID, so a new project does not inherit the access rules of a deleted one of its name.

    The department `default` keeps its id whether or not an object defines it.
    """

    def __init__(self, runtime: Runtime, database: Pool, cluster_id: str) -> None:
        self.cluster_id = cluster_id
        self.cluster_scope: Scope = (cluster_id,)
        self.departments: dict[str, OrgUnit] = {}
        self.projects: dict[str, OrgUnit] = {}
        """Both are by name. The Kubernetes objects are in `watch`."""
        self.watch = OrganisationWatch(runtime, lambda: None)
        self._database = database
        self._by_id: dict[str, OrgUnit] = {}
        self._ids: dict[str, str] = {}  # By UID.
        self._built_from: Organisation | None = None

    async def refresh(self) -> None:
        """Bring the units up to date with the watch. Every request begins with this."""
        while (organisation := self.watch.current) is not self._built_from:
            departments = {name: obj.metadata.uid for name, obj in self.watch.departments.items()}
            departments[DEFAULT_DEPARTMENT] = DEFAULT_DEPARTMENT
            uids = [*departments.values(), *(project.metadata.uid for project in self.watch.projects.values())]
            if new := [uid for uid in uids if uid not in self._ids]:
                rows = await self._database.fetch(_ASSIGN_IDS, self.cluster_id, new)
                self._ids |= {row["uid"]: str(row["id"]) for row in rows}
            else:
                self._ids = {uid: self._ids[uid] for uid in uids}
                self._build(departments)
                self._built_from = organisation

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait for the watch to show a change that was just made, so that the caller's next request sees it too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(WATCH_WAIT_SECONDS):
                while not condition():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        await self.refresh()

    def project(self, unit_id: str) -> OrgUnit:
        return self.get("project", unit_id)

    def department(self, unit_id: str) -> OrgUnit:
        return self.get("department", unit_id)

    def project_of_namespace(self, namespace: str) -> OrgUnit | None:
        return self.projects.get(self.watch.current.project_of(namespace) or "")

    def scope_of_workload(self, project_name: str, project_uid: str) -> Scope:
        """Its project's scope, or the cluster's if it has no project or that was deleted, even if recreated since."""
        stored, unit = self.watch.projects.get(project_name), self.projects.get(project_name)
        return unit.scope if unit and stored and stored.metadata.uid == project_uid else self.cluster_scope

    def scope(self, scope_type: str, scope_id: str) -> Scope | None:
        """The current path of an access rule's scope. None if it has been deleted."""
        if scope_type == "tenant":
            return TENANT
        if scope_type == "cluster":
            return self.cluster_scope if scope_id == self.cluster_id else None
        return unit.scope if (unit := self.find(scope_type, scope_id)) else None

    def find(self, unit_type: str, unit_id: str) -> OrgUnit | None:
        unit = self._by_id.get(unit_id)
        return unit if unit and unit.type == unit_type else None

    def get(self, unit_type: str, unit_id: str) -> OrgUnit:
        """Like `find`, but raises `NotFoundError`."""
        if not (unit := self.find(unit_type, unit_id)):
            raise NotFoundError(f"there is no {unit_type} with id {unit_id[:64]!r}")
        return unit

    def _build(self, departments: dict[str, str]) -> None:
        self.departments, self.projects = {}, {}
        for name, uid in departments.items():
            self.departments[name] = OrgUnit("department", self._ids[uid], name, (*self.cluster_scope, self._ids[uid]))
        for name, project in self.watch.projects.items():
            unit_id = self._ids[project.metadata.uid]
            parent = self.departments.get(project.department_name)
            self.projects[name] = OrgUnit(
                "project", unit_id, name, (*self.cluster_scope, parent.id if parent else "", unit_id)
            )
        self._by_id = {unit.id: unit for unit in (*self.departments.values(), *self.projects.values())}
