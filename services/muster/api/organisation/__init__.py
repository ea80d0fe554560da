"""The cluster, its nodes, pools and topologies, and its departments and projects."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
