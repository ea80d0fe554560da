from tests.support.receivers import http, smtp  # noqa: F401
