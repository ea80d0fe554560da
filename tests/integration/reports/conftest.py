from tests.integration.store.conftest import url  # noqa: F401
