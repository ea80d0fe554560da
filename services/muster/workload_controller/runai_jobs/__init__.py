"""Makes the pods of each RunaiJob."""

from muster.runtime import Runtime


def start(runtime: Runtime) -> None:
    pass
