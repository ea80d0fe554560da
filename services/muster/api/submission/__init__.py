"""Submitting, suspending, resuming and deleting workloads."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
