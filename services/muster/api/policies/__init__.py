"""Workload policies."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
