"""Where a policy or an asset applies."""

from typing import Annotated

from muster.proto.k8s.meta import Fields
from muster.proto.resources.schema import about

SCOPE_TYPES = ("tenant", "cluster", "department", "project")
"""The widest first."""


class ScopeRef(Fields, kw_only=True):
    type: Annotated[str, about("How far it reaches.", enum=SCOPE_TYPES)] = "cluster"
    name: Annotated[str, about("The department or project.", maxLength=253)] = ""

    def covers(self, department: str, project: str) -> bool:
        return self.name == {"department": department, "project": project}.get(self.type, self.name)

    def __str__(self) -> str:
        return f"{self.type} {self.name}" if self.type in ("department", "project") else f"the {self.type}"
