import json

import pytest

from muster.sandbox import chart
from tests.support.api import ApiClient


@pytest.fixture
async def api(sandbox):
    """An administrator's client."""
    async with ApiClient.administrator(sandbox) as client:
        yield client


@pytest.fixture(scope="module")
def default_api_rights(sandbox):
    """The API has only what a default install gives it, without the sandbox's rights over every kind."""
    name = "clusterrole/muster-api"
    (role,) = (
        m for m in chart.render("existingSecret=unused") if f"{m['kind']}/{m['metadata']['name']}".lower() == name
    )
    wide = json.loads(sandbox.kubectl("get", name, "-o=json"))
    sandbox.kubectl("patch", name, "--type=merge", "-p", json.dumps({"rules": role["rules"]}))
    yield
    sandbox.kubectl("patch", name, "--type=merge", "-p", json.dumps({"rules": wide["rules"]}))
