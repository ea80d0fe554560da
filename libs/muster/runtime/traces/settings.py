"""The standard OTEL_* variables. The SDK would warn of a bad one and carry on with a default; here it is an error."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from muster.runtime.settings import SettingsError
from muster.runtime.traces.context import Context

_PLAIN_SAMPLERS = ("always_on", "always_off", "traceidratio")
_SAMPLERS = (*(f"parentbased_{name}" for name in _PLAIN_SAMPLERS), *_PLAIN_SAMPLERS)


class TraceSettings(NamedTuple):
    protocol: str = "http/protobuf"
    ratio: float = 1
    follows_parent: bool = True

    def samples(self, trace_id: str, parent: Context | None) -> bool:
        """By the id's low 64 bits, as OpenTelemetry's own sampler does."""
        return parent.sampled if parent and self.follows_parent else int(trace_id[16:], 16) < self.ratio * 2**64


def load_trace_settings(environ: Mapping[str, str]) -> TraceSettings | None:
    """None if nothing is to be exported. The exporter reads the endpoint, headers and certificates for itself."""
    given = {name: text.strip() for name, text in environ.items() if name.startswith("OTEL_") and text.strip()}

    def otlp(option: str) -> str:
        specific = f"OTEL_EXPORTER_OTLP_TRACES_{option}"
        return specific if specific in given else f"OTEL_EXPORTER_OTLP_{option}"

    def choice(variable: str, *choices: str) -> str:
        if (text := given.get(variable, choices[0]).lower()) not in choices:
            raise SettingsError(f"{variable}: {text[:40]!r} is not one of {', '.join(choices)}")
        return text

    if otlp("ENDPOINT") not in given or choice("OTEL_SDK_DISABLED", "false", "true") == "true":
        return None
    if choice("OTEL_TRACES_EXPORTER", "otlp", "none") == "none":
        return None
    protocol = choice(otlp("PROTOCOL"), "http/protobuf", "grpc")
    choice(otlp("COMPRESSION"), "none", "gzip", "deflate")
    _check_endpoint(otlp("ENDPOINT"), given[otlp("ENDPOINT")], protocol)
    for variable in (otlp("HEADERS"), "OTEL_RESOURCE_ATTRIBUTES"):
        _check_pairs(variable, given.get(variable, ""))
    for variable in map(otlp, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")):
        if variable in given and not Path(given[variable]).is_file():
            raise SettingsError(f"{variable}: there is no file {given[variable][:200]!r}")
    _number(otlp("TIMEOUT"), given.get(otlp("TIMEOUT"), "10"), 0.001, 10**6)
    sampler = choice("OTEL_TRACES_SAMPLER", *_SAMPLERS)
    if sampler.endswith("traceidratio"):
        ratio = _number("OTEL_TRACES_SAMPLER_ARG", given.get("OTEL_TRACES_SAMPLER_ARG", "1"), 0, 1)
    else:
        ratio = float(sampler.endswith("always_on"))
    return TraceSettings(protocol, ratio, follows_parent=sampler.startswith("parentbased_"))


def _check_endpoint(variable: str, text: str, protocol: str) -> None:
    """The error does not quote it, since a URL may hold a password."""
    try:
        url = urlsplit(f"https://{text}" if protocol == "grpc" and "://" not in text else text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SettingsError(
            f"{variable}: expected a URL such as http://collector:{4317 if protocol == 'grpc' else 4318}"
        )


def _check_pairs(variable: str, text: str) -> None:
    for number, pair in enumerate(text.split(","), 1):
        name, equals, _ = pair.strip().partition("=")
        if pair.strip() and not (name and equals):
            raise SettingsError(f"{variable}: entry {number} is not of the form name=value")


def _number(variable: str, text: str, least: float, most: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise SettingsError(f"{variable}: {text[:40]!r} is not a number from {least} to {most}")
    return number
