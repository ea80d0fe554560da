import pytest

from tests.support.api import ApiClient


@pytest.fixture
async def api(sandbox):
    """An administrator's client."""
    async with ApiClient.administrator(sandbox) as client:
        yield client
