"""The settings of reports."""

from typing import Annotated

from msgspec import Meta

from muster.runtime import Settings

_Days = Annotated[float, Meta(gt=0, le=36_500)]


class ReportSettings(Settings, frozen=True):
    usage_days: _Days = 1100
    usage_detail_days: _Days = 14
    usage_sample_seconds: Annotated[float, Meta(ge=0.1, le=86_400)] = 60
    gpu_prices: tuple[str, ...] = ()
