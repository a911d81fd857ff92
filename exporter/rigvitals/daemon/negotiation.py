"""What a client's `Accept` and `Accept-Encoding` headers ask for."""

from collections.abc import Iterator
from functools import lru_cache

from rigvitals.metrics.encoding import Format

_MAX_HEADER = 2048  # Prometheus sends about 300 characters

# For each format, the media ranges that cover it, the most specific first, and the version that we speak.
_RANGES = {
    Format.TEXT: (("text/plain", "text/*", "*/*"), "0.0.4"),
    Format.OPENMETRICS: (("application/openmetrics-text",), "1.0.0"),
}


def _offers(header: str) -> Iterator[tuple[str, dict[str, str], float]]:
    for item in header[:_MAX_HEADER].lower().split(","):
        name, *rest = (part.strip() for part in item.split(";"))
        parameters = {k.strip(): v.strip(' "') for k, _, v in (part.partition("=") for part in rest)}
        try:
            weight = float(parameters.get("q", 1))
        except ValueError:
            continue
        if 0 <= weight <= 1:
            yield name, parameters, weight


@lru_cache(maxsize=16)
def choose_format(accept: str) -> Format:
    """The format with the most weight, or of equals the first named. Text, if none is asked for."""
    offers = list(_offers(accept))
    ranks = {Format.TEXT: (0.0, 0)}
    for format, (ranges, version) in _RANGES.items():
        matches = [
            (ranges.index(name), -weight, position)
            for position, (name, parameters, weight) in enumerate(offers)
            if name in ranges and parameters.get("version", version) == version
        ]
        if matches and (best := min(matches))[1]:
            ranks[format] = (best[1], best[2] + len(offers) * best[0])
    return min(ranks, key=ranks.__getitem__)


@lru_cache(maxsize=16)
def wants_gzip(accept_encoding: str) -> bool:
    weights = {name: weight for name, _, weight in _offers(accept_encoding)}
    weight = weights.get("gzip", weights.get("*", 0))
    return weight > 0 and weight >= weights.get("identity", 0)
