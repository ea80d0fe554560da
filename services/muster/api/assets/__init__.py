"""Assets, and their part in a submission."""

from muster.api.web import Api, Route

ROUTES: list[Route] = []


async def start(api: Api) -> None:
    pass
