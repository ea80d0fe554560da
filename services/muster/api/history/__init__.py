"""Every workload, present and past, with its pods, events and phases."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
