"""Logs, exec, port-forward, and the URLs of workspaces."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
