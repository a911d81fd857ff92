"""The collectors that a scrape asks for, with `collect[]` and `exclude[]`."""

from collections.abc import Collection, Iterable, Iterator

from rigvitals.errors import InputError, suggest
from rigvitals.metrics.catalog.index import BY_COLLECTOR


def select(wanted: list[str], unwanted: list[str], enabled: Collection[str]) -> frozenset[str] | None:
    """Return None for all. A job that was written for node_exporter may name collectors that we lack."""
    if not (wanted or unwanted):
        return None
    chosen = _resolve(wanted, enabled, ()) if wanted else enabled
    return frozenset(chosen) - frozenset(_resolve(unwanted, enabled, BY_COLLECTOR))


def _resolve(names: Iterable[str], enabled: Collection[str], may_be_off: Collection[str]) -> Iterator[str]:
    for name in names:
        if name in enabled:
            yield name
            continue
        from rigvitals.daemon.node_collectors import OURS

        own = OURS.get(name, name)
        if own and own in enabled:
            yield own
        elif own is not None and own not in may_be_off:
            raise InputError(f"no enabled collector is named {name[:60]!r}; {suggest(name, enabled)}")
