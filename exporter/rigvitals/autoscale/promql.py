"""Writing PromQL in which a name stays a name."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rigvitals.autoscale.policy import BACK_OFF_FACTOR, BACK_OFF_S, Matcher, Policy

PREFIX = "rigvitals:autoscale_"

Rule = dict[str, Any]


def quoted(text: str) -> str:
    # JSON's escapes are Go's too, but for surrogate pairs, which `ensure_ascii=False` avoids.
    return json.dumps(text, ensure_ascii=False)


def selector(metric: str, matchers: Iterable[Matcher]) -> str:
    terms = [f"{m.label}{'=~' if m.is_regex else '='}{quoted(m.value)}" for m in matchers]
    return f"{metric}{{{', '.join(terms)}}}" if terms else metric


def narrowed(query: str, matchers: Sequence[Matcher]) -> str:
    """Return a user's query without its NaNs, and without the series whose labels contradict a matcher.

    A series that lacks the label stays. PromQL has no selector for an expression, so a match is marked by a label.
    """
    query, marked = f"(\n{query}\n) > -Inf", "vector(1)"  # on lines of its own, as it may end in a comment
    marks = [f"rigvitals_{matcher.label}" for matcher in matchers]
    for mark, (label, value, is_regex) in zip(marks, matchers, strict=True):
        pattern = quoted(f"|{value if is_regex else re.escape(value)}")
        query = f'label_replace({query},\n"{mark}", "1", "{label}", {pattern})'
        marked = f'label_replace({marked}, "{mark}", "1", "", "")'
    return f"{query}\nand on ({', '.join(marks)}) {marked}" if marks else query


def recording_rule(policy: Policy, name: str, expression: str, **labels: str) -> Rule:
    return {"record": PREFIX + name, "expr": expression, "labels": {"policy": policy.name} | labels}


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


def peak(policy: Policy, series: str) -> str:
    """The highest value of the lookback, which is longer after a scale-in that did not last."""
    return (
        f"max_over_time({series}{last(policy, BACK_OFF_FACTOR * policy.lookback_s)})\n"
        f"and on (policy) {since(policy, 'back_off')} < {BACK_OFF_S}\n"
        f"or max_over_time({series}{last(policy, policy.lookback_s)})"
    )
