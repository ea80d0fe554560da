"""Sending one message to one receiver: what the notifier does with events, and the API with a test message."""

from muster.notifying.channels import Channel, checked
from muster.notifying.courier import Courier
from muster.notifying.guard import Guard, RefusedError
from muster.notifying.outcomes import Outcome
from muster.notifying.sealing import Sealer, SealError
from muster.notifying.settings import NotifySettings

__all__ = [
    "Channel",
    "Courier",
    "Guard",
    "NotifySettings",
    "Outcome",
    "RefusedError",
    "SealError",
    "Sealer",
    "checked",
]
