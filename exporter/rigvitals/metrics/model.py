"""What a metric and a sample are."""

import re
from typing import Literal

Kind = Literal["gauge", "counter", "untyped", "histogram", "summary"]
SUFFIXES = {
    "counter": ("", "_total", "_created"),
    "histogram": ("", "_bucket", "_count", "_sum", "_created"),
    "summary": ("", "_count", "_sum", "_created"),
}

_METRIC_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_LABEL_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_MAX_FIELDS = 4096  # remembered by a template; /proc/vmstat, the longest, has about 200


class Metric:
    """One declaration, compared by identity. Not a dataclass, to keep the GPU worker's imports few.

    `family` differs from `name` only for the parts of a histogram or summary.
    """

    __slots__ = ("family", "help", "kind", "labels", "name")

    def __init__(self, kind: Kind, name: str, help: str, labels: tuple[str, ...] = (), family: str = ""):
        if not _METRIC_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a valid metric name")
        if kind == "counter" and not name.endswith("_total"):
            raise ValueError(f"the name of the counter {name} must end in _total")
        for label in labels:
            if not _LABEL_NAME.fullmatch(label) or labels.count(label) > 1:
                raise ValueError(f"{name} has an invalid or repeated label {label!r}")
        self.kind = kind
        self.name = name
        self.help = help
        self.labels = labels
        self.family = family or name

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Gauge(Metric):
    __slots__ = ()

    def __init__(self, name: str, help: str, labels: tuple[str, ...] = ()):
        super().__init__("gauge", name, help, labels)


class Counter(Metric):
    __slots__ = ()

    def __init__(self, name: str, help: str, labels: tuple[str, ...] = ()):
        super().__init__("counter", name, help, labels)


class Untyped(Metric):
    __slots__ = ()

    def __init__(self, name: str, help: str, labels: tuple[str, ...] = ()):
        super().__init__("untyped", name, help, labels)


class Template:
    """The declaration of a set of metrics whose names the system supplies, as in `node_vmstat_<field>`."""

    def __init__(self, kind: Kind, name: str, help: str, labels: tuple[str, ...] = ()):
        self.kind = kind
        self.name = name
        self.help = help
        self.labels = labels
        self._made: dict[str, Metric] = {}

    def __getitem__(self, field: str) -> Metric:
        if field not in self._made:
            if len(self._made) == _MAX_FIELDS:
                self._made.clear()
            name = self.name.replace("<field>", re.sub(r"[^a-zA-Z0-9_]", "_", field))
            self._made[field] = Metric(self.kind, name, self.help.replace("<field>", field), self.labels)
        return self._made[field]


# The metric, its label values in the declared order, and the value. A plain tuple: thousands are
# made every round.
Sample = tuple[Metric, tuple[str, ...], float]


def names_taken_by(metric: Metric) -> list[str]:
    """OpenMetrics keeps these names for the metric's family, whether it uses them or not."""
    stem = metric.family.removesuffix("_total") if metric.kind == "counter" else metric.family
    return [stem + suffix for suffix in SUFFIXES.get(metric.kind, ("",))]


def declared_in(namespace: object) -> list[Metric | Template]:
    """The declarations among the variables of a module or class, and in the tables among them, in order."""

    variables = namespace if isinstance(namespace, dict) else vars(namespace)

    def walk(value: object) -> list[Metric | Template]:
        if isinstance(value, Metric | Template):
            return [value]
        if isinstance(value, dict):
            value = tuple(value.values())
        return [found for item in value for found in walk(item)] if isinstance(value, tuple) else []

    return list(dict.fromkeys(walk(tuple(v for k, v in variables.items() if not k.startswith("__")))))
