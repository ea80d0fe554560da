"""Who has each GPU now and what they do with it, for the console's overview and map."""

from muster.api.occupancy.routes import ROUTES
from muster.api.occupancy.surveyor import Surveyor
from muster.api.web import Api

__all__ = ["ROUTES", "start"]


async def start(api: Api) -> None:
    api.add(Surveyor(api))
