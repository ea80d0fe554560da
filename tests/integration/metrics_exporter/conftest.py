from tests.support.parts import bus, connect, permissions, serve, start  # noqa: F401
