"""Schemathesis, from the served OpenAPI document. It has a sandbox of its own, since it makes and deletes at random."""

import asyncio

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.support import tenants
from tests.support.api import ApiClient
from tests.support.sandbox import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

EXAMPLES = 12
ENDS_OUR_SESSION = "/api/v1/me/logout"


def fuzz(operation, mode, api, team):
    """Most cases are pointed at things that exist, so that they get past the look-up."""

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
    def check(case, astray):
        if astray != 3:
            ids = team.ids_for(operation.path)
            case.path_parameters = {name: ids[name] for name in case.path_parameters or ()}
            if isinstance(case.body, dict):
                case.body |= {name: ids[name] for name in ("projectId", "clusterId") if name in case.body}
            (case.query or {}).pop("follow", None)
        response = case.call(base_url=api.url, headers=api.headers, allow_redirects=False)
        assert response.status_code < 500, f"{case.as_curl_command()} answers {response.text}"

    check()


async def test_no_request_gets_a_server_error(tmp_path):
    with Sandbox(tmp_path / "sandbox") as sandbox:
        sandbox.up("--nodes=1")
        async with ApiClient.administrator(sandbox) as api:
            team = await tenants.tenant(api, "team", await tenants.shared_ids(api, "shared"))
            schema = schemathesis.openapi.from_dict(await api.get("/openapi.json"))
            operations = [each.ok() for each in schema.get_all_operations()]
            for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
                takes_input = operation.body or operation.query
                modes = GenerationMode if takes_input else [GenerationMode.POSITIVE]
                for mode in modes if operation.path != ENDS_OUR_SESSION else ():
                    await asyncio.to_thread(fuzz, operation, mode, api, team)
        assert "cannot answer a request" not in sandbox.log("api")
