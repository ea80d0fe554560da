"""The framework that every route uses. A route declares which right it needs and on what, and `dispatch` checks it.

    async def project_in_path(call: Call) -> OrgUnit:
        return call.cluster.org_units.project(call.path["projectId"])

    @ROUTES.put("/api/v1/org-unit/projects/{projectId}", Right("project", "update"), on=project_in_path)
    async def update_project(call: Call, target: OrgUnit, body: ProjectUpdate) -> ProjectBody:
        \"\"\"Change a project.\"\"\"

A handler takes `call` and any of `target`, `body` and `query`. Its annotations and docstring make the OpenAPI document.
"""

from muster.api.cluster.org_units import OrgUnit, Scope
from muster.api.web.access import Caller, Named, Right
from muster.api.web.context import Api, Call
from muster.api.web.errors import ProblemError
from muster.api.web.routes import ROUTES, On

__all__ = ["ROUTES", "Api", "Call", "Caller", "Named", "On", "OrgUnit", "ProblemError", "Right", "Scope"]
