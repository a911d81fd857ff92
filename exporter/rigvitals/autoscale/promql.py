"""Writing PromQL in which a name stays a name."""

import json
from collections.abc import Iterable

from rigvitals.autoscale.policy import Matcher, Policy

PREFIX = "rigvitals:autoscale_"


def selector(metric: str, matchers: Iterable[Matcher]) -> str:
    # JSON's escapes are Go's too, but for surrogate pairs, which `ensure_ascii=False` avoids.
    terms = [f"{m.label}{'=~' if m.is_regex else '='}{json.dumps(m.value, ensure_ascii=False)}" for m in matchers]
    return f"{metric}{{{', '.join(terms)}}}" if terms else metric


def recorded(policy: Policy, name: str, **labels: str) -> str:
    """One of the policy's own series."""
    return selector(PREFIX + name, [Matcher(*item) for item in ({"policy": policy.name} | labels).items()])


def duration(seconds: float) -> str:
    rest, parts = round(seconds * 1000), []
    for unit, size in ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1):
        count, rest = divmod(rest, size)
        parts.append(f"{count}{unit}" if count else "")
    return "".join(parts) or "0s"


def last(policy: Policy, seconds: int) -> str:
    """The range of the evaluations in the last `seconds`.

    It is a little short: a sample on the far edge is inside in Prometheus 2 and outside in Prometheus 3.
    """
    return f"[{duration(seconds - min(1, policy.interval_s / 2))}]"


def since(policy: Policy, event: str) -> str:
    return f"round(time() - {recorded(policy, f'{event}_timestamp_seconds')})"
