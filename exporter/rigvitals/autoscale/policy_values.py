"""Reads each value of a policy on its own. A ValueError says what is wrong with it, and the fix."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

from rigvitals.autoscale.policy import MAX_REPLICAS, SIGNALS, Matcher
from rigvitals.inputs import documents, values

MAX_QUERIES = 16
MAX_QUERY_LENGTH = 10_000
_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_PYTHON_ONLY = re.compile(r"\(\?(?:[=!>#(]|<[=!]|P=|[a-z]*[aux])|\\[1-9ZNuU]|[*+?}]\+|\{\d*,?\d{4,}")
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`|#.*""")
_CLOSING = {"(": ")", "[": "]", "{": "}"}

_Value = TypeVar("_Value")


def share(value: object) -> float:
    """From `0.9` or `90%`."""
    match = re.fullmatch(r"([0-9]{1,9}\.?[0-9]{0,17}|\.[0-9]{1,17}) ?(%?)", values.text(value).strip())
    if not match or (number := float(f"{match[1]}e-2" if match[2] else match[1])) >= 1:
        raise ValueError(f"{values.shown(value)} is not a share of one replica below 1; write one such as 0.9 or 90%")
    return number


def replicas(value: object) -> int:
    if not 1 <= (count := values.count(value)) <= MAX_REPLICAS:
        raise ValueError(f"{count} is out of range; use from 1 to {MAX_REPLICAS}")
    return count


def replicas_or_none(value: object) -> int:
    return values.count(value) and replicas(value)


def seconds(value: object) -> int:
    return math.ceil(values.duration(value))


def seconds_or_none(value: object) -> int:
    return 0 if re.fullmatch(r"0 ?[smh]?", values.text(value).strip()) else seconds(value)


def factor(value: object) -> float:
    if not re.fullmatch(r"[1-9](\.[0-9]{1,9})?", values.text(value).strip()):
        raise ValueError(f"{values.shown(value)} is not a number from 1 to below 10; write one such as 1.5")
    return float(values.text(value))


def object_name(value: object) -> str:
    if len(name := values.text(value)) > 63 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        fix = "use up to 63 of a-z, 0-9, '-' and '.', with a letter or digit at each end and on both sides of a '.'"
        raise ValueError(f"{values.shown(name)} is no Kubernetes name; {fix}")
    return name


def namespace(value: object) -> str:
    if "." in (name := object_name(value)):
        raise ValueError(f"{values.shown(name)} cannot be a namespace, which has no '.'; see 'kubectl get namespaces'")
    return name


def cluster(value: object) -> str:
    if not (name := values.text(value)):
        raise ValueError("is empty; give the value of the cluster's 'cluster' label, or delete the line")
    return name


def regex(value: object) -> str:
    pattern = values.text(value)
    if len(pattern) > 1000 or values.pattern(pattern) is None:
        raise ValueError("write a regular expression of 1 to 1000 characters")
    if found := _PYTHON_ONLY.search(re.sub(r"\\[^1-9ZNuU]|\[[^]]+\]", "_", pattern)):
        raise ValueError(f"Prometheus' regular expressions (RE2) have no {values.shown(found[0])}; write it without")
    return pattern


def query(value: object) -> str:
    """Return PromQL that stays within the parentheses that the rules put around it."""
    if not 1 <= len(text := values.text(value).strip()) <= MAX_QUERY_LENGTH:
        raise ValueError(f"write a PromQL query of 1 to {MAX_QUERY_LENGTH:,} characters")
    if re.fullmatch(r"true|false|yes|no|on|off|[-+.0-9]+", text, re.IGNORECASE):
        raise ValueError(f"{values.shown(text)} reads no series; write a PromQL query, such as sum(my_requests)")
    code, expected = _STRING_OR_COMMENT.sub("", text), []
    if found := re.search(r"\$\{?\w*", code):
        raise ValueError(f"only Grafana knows {values.shown(found[0])}; write its value instead, as in [2m]")
    if found := re.search(r"[\"'`]|[^\t\r\n -~]", code):
        raise ValueError(f"{values.shown(found[0])} is out of place; put each text between two plain quotes")
    for bracket in re.findall(r"[][(){}]", code):
        if bracket in _CLOSING:
            expected.append(_CLOSING[bracket])
        elif not expected or expected.pop() != bracket:
            raise ValueError(f"a {bracket!r} closes nothing; try the query in Prometheus")
    if expected or not code.strip():
        lack = f"a {expected[-1]!r} is missing" if expected else "it has no expression"
        raise ValueError(f"{lack}; try the query in Prometheus")
    return text


def queries(value: object) -> dict[str, str]:
    if not isinstance(value, documents.Mapping) or not 1 <= len(value) <= MAX_QUERIES:
        raise ValueError(f"expected 1 to {MAX_QUERIES} lines under it, such as 'pending: sum by (pod) (my_requests)'")
    for name in value:
        if name in SIGNALS or not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_-]{0,62}", name):
            fix = "it is built in, so choose another" if name in SIGNALS else "use up to 63 letters, digits, '_' or '-'"
            raise ValueError(f"{values.shown(name)} cannot name a signal; {fix}")
    return {name: documents.read_value(f"{value.places[name]}: {name}", query, each) for name, each in value.items()}


def _one_capacity(value: object) -> float:
    text = values.text(value).strip()
    if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text) or not 1e-9 <= float(text) <= 1e18:
        raise ValueError(f"{values.shown(text)} is not a number above 0; write what fills one replica, such as 16")
    return float(text)


def _for_each_signal(read: Callable[[object], _Value], value: object) -> _Value | dict[str, _Value]:
    return {signal: read(each) for signal, each in value.items()} if isinstance(value, dict) else read(value)


def capacity(value: object) -> object:
    return _for_each_signal(_one_capacity, value)


def _one_baseline(value: object) -> float | None:
    return None if value == "measured" else share(value)


def baseline(value: object) -> object:
    return _for_each_signal(_one_baseline, value)


def nodes(value: object) -> tuple[Matcher, ...]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected labels under it, such as 'job: workers'")
    return tuple(_matcher(label, wanted) for label, wanted in value.items())


def _matcher(label: str, wanted: object) -> Matcher:
    if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", label):
        raise ValueError(f"{values.shown(label)} is not a Prometheus label; use letters, digits and '_'")
    if isinstance(wanted, str):
        return Matcher(label, values.text(wanted))
    if isinstance(wanted, list) and wanted:
        return Matcher(label, "|".join(re.escape(values.text(each)) for each in wanted), is_regex=True)
    if isinstance(wanted, dict) and wanted.keys() == {"regex"}:
        return Matcher(label, regex(wanted["regex"]), is_regex=True)
    raise ValueError(f"give {label} a value, a list of values, or {{regex: PATTERN}}")
