import pytest

pytest.register_assert_rewrite("tests.support.referee")

from tests.support.world import World  # noqa: E402


@pytest.fixture
def world():
    """An empty cluster with one queue, `q`, that has no quota and no limit."""
    world = World()
    world.queue("q")
    return world
