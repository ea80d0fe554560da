"""Other people's real programs, run against the shared sandbox. Each test is marked `slow` or `programs`."""

from tests.e2e.conftest import kube, site

__all__ = ["kube", "site"]
