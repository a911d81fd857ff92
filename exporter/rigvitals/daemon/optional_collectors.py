"""The collectors that node_exporter has off by default. Its `processes` is `process_counts` here."""

from collections.abc import Callable
from importlib import import_module

from rigvitals.collectors.host.patterns import Filter
from rigvitals.daemon.config import Config
from rigvitals.daemon.entries import Entry


def _entry(name: str, arguments: Callable[[Config], tuple[object, ...]]) -> Entry:
    """The module of that name is imported in the first round, so that it takes no memory while it is off."""

    def collect(*given: object) -> object:
        return import_module(f"rigvitals.collectors.host.optional.{name}").collect(*given)

    return Entry(collect, lambda c, _: arguments(c), default=False)


def _systemd_arguments(c: Config) -> tuple[object, ...]:
    return c.rootfs, c.pattern("systemd.unit-include"), c.pattern("systemd.unit-exclude"), 0.8 * c.timing("systemd")[1]


def _interrupts_arguments(c: Config) -> tuple[object, ...]:
    return c.procfs, Filter(c.pattern("interrupts.name-include"), c.pattern("interrupts.name-exclude"))


_ARGUMENTS: dict[str, Callable[[Config], tuple[object, ...]]] = {
    "systemd": _systemd_arguments,
    "process_counts": lambda c: (c.procfs,),
    "tcpstat": lambda c: (c.procfs,),
    "interrupts": _interrupts_arguments,
    "mountstats": lambda c: (c.procfs, c.rootfs),
}
OPTIONAL_COLLECTORS = {name: _entry(name, arguments) for name, arguments in _ARGUMENTS.items()}
