"""Gives each Project its namespace and its status."""

from muster.runtime import Runtime


def start(runtime: Runtime) -> None:
    pass
