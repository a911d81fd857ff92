"""Two runs side by side: each figure, its change, and whatever keeps that change from meaning what it seems to."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from rigvitals import units
from rigvitals.recording.rows import Row
from rigvitals.recording.runs import Run

_OF_HOST = ("duration_seconds", "cpu_seconds", "peak_memory_bytes")
_OF_GPUS = ("energy_joules", "gpu_busy_ratio", "gpu_peak_memory_bytes")
FIGURES = (*_OF_HOST, *_OF_GPUS)
PHASE_FIGURES = (*_OF_HOST, "energy_joules")
_SCOPES = {"command": "a command", "process": "a process", "machine": "a whole machine", "log": "a log"}
NOISE = "one run of each says nothing of noise: compare two runs of the same code before you trust a small change"


class _Caveat(NamedTuple):
    words: str
    spoils: Collection[str] = ()  # the figures that are not like for like because of it


def compare(a: Run, b: Run) -> Row:
    """Return what `compare --json` prints."""
    caveats = [*_of_each(_of_ending, a, b), *_of_both(a, b), *_of_each(_of_measuring, a, b), *_of_energies(a, b)]
    spoilt = {name for caveat in caveats for name in caveat.spoils}
    phases_a, phases_b = ({phase["name"]: phase for phase in run.result["phases"]} for run in (a, b))
    phases = [(name, phases_a.get(name), phases_b.get(name)) for name in _ordered(phases_a, phases_b)]
    return {
        "a": {"files": list(a.files)} | a.result,
        "b": {"files": list(b.files)} | b.result,
        "changes": _changes(FIGURES, _figures(a), _figures(b), spoilt),
        "phases": [
            {"name": name, "a": in_a, "b": in_b, "changes": _changes(PHASE_FIGURES, in_a or {}, in_b or {}, spoilt)}
            for name, in_a, in_b in phases
        ],
        "warnings": [*(caveat.words for caveat in caveats), NOISE],
    }


def ending(result: Row) -> str | None:
    """Say how a run ended, if that was not well."""
    if result["killed_for_memory"]:
        return "was killed for memory"
    if result["sigterm_at_seconds"] is not None:
        return f"was told to end (SIGTERM) at {units.span(result['sigterm_at_seconds'])}"
    if status := result["exit_status"]:
        return f"was killed by signal {status - 128:g}" if 128 < status < 160 else f"failed with exit status {status:g}"
    return None if result["complete"] else "breaks off"


def cards(gpus: Sequence[Row]) -> str:
    """Say how many GPUs there are of each model."""
    models = Counter(gpu["name"] or "GPU" for gpu in gpus)
    return ", ".join(f"{count} x {name}" for name, count in sorted(models.items()))


def hosts(run: Run) -> str:
    names = sorted({part["host"] for part in run.parts if part["host"]})
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _figures(run: Run) -> Row:
    def over_gpus(combine: Callable[[list[float]], float], name: str) -> float | None:
        values = [gpu[name] for gpu in run.gpus if gpu[name] is not None]
        return combine(values) if values else None

    return run.result | {
        "gpu_busy_ratio": over_gpus(fmean, "utilization_ratio"),
        "gpu_peak_memory_bytes": over_gpus(max, "peak_memory_bytes"),
    }


def _changes(names: Sequence[str], a: Row, b: Row, spoilt: Collection[str]) -> Row:
    return {name: _change(a.get(name), b.get(name), name not in spoilt) for name in names}


def _change(a: float | None, b: float | None, comparable: bool) -> Row:
    change = None if a is None or b is None else b - a
    ratio = change / a if change is not None and a else None
    return {"a": a, "b": b, "change": change, "change_ratio": ratio, "comparable": comparable and change is not None}


def _ordered(of_a: Collection[str], of_b: Collection[str]) -> list[str]:
    """Return A's phases in order, with each that only B has after the one that it follows in B."""
    names, place = list(of_a), 0
    for name in of_b:
        if name not in names:
            names.insert(place, name)
        place = names.index(name) + 1
    return names


def _of_each(find: Callable[[str, Run], Iterator[_Caveat]], a: Run, b: Run) -> Iterator[_Caveat]:
    """Yield what `find` says of A and of B. What holds for both is said once."""
    in_both = [caveat for caveat in find("each run", a) if caveat in find("each run", b)]
    yield from in_both
    for label, run in (("A", a), ("B", b)):
        pairs = zip(find(label, run), find("each run", run), strict=True)
        yield from (own for own, general in pairs if general not in in_both)


def _of_ending(label: str, run: Run) -> Iterator[_Caveat]:
    # Of each rank, since the merged report has only one rank's SIGTERM.
    if how := ending(run.result) or next(filter(None, map(ending, run.parts)), None):
        yield _Caveat(f"{label} {how}, so its figures may be of only a part of the work", FIGURES)
    elif kills := run.result["oom_kills"]:
        yield _Caveat(f"{label}: {kills:g} processes in its cgroup were killed for memory meanwhile")


def _of_both(a: Run, b: Run) -> Iterator[_Caveat]:
    first, second = a.result, b.result
    if any(part in b.parts for part in a.parts):
        yield _Caveat("A and B have the same recording in them")
    elif first["job"] == second["job"] and (first["job"] or _overlap(first, second)) and _are_other_ranks(a, b):
        yield _Caveat("A and B are ranks of one job, not two runs; give each run as a folder or a pattern in quotes")
    if {part["host"] for part in a.parts} != {part["host"] for part in b.parts} and hosts(a) and hosts(b):
        yield _Caveat(f"the hosts differ, which may be the cause of a change: A ran on {hosts(a)}, B on {hosts(b)}")
    if a.gpus and b.gpus:
        named = all(gpu["name"] for gpu in (*a.gpus, *b.gpus))
        uuids_a, uuids_b = ({gpu["uuid"] for gpu in run.gpus} for run in (a, b))
        if len(a.gpus) != len(b.gpus) or (named and cards(a.gpus) != cards(b.gpus)):
            yield _Caveat(f"the GPUs differ: A had {cards(a.gpus)}, B had {cards(b.gpus)}")
        elif not named:
            yield _Caveat("the GPUs may differ: a log names them only with name in --query-gpu")
        elif uuids_a != uuids_b and None not in uuids_a | uuids_b:
            yield _Caveat("the GPUs differ: they are other cards of the same model, whose speed and power vary")
    if len(a.files) != len(b.files):
        counts = f"A has {len(a.files)} and B has {len(b.files)}"
        words = f"the numbers of ranks differ, and peak memory is that of one rank: {counts}"
        yield _Caveat(words, ["peak_memory_bytes"])
    limits = first["cpu_limit_cores"], second["cpu_limit_cores"]
    if all(limits) and limits[0] != limits[1]:
        yield _Caveat(f"the cores that they could use differ: A had {limits[0]:g}, B had {limits[1]:g}")
    versions = {summary.header.get("version") for summary in (*a.summaries, *b.summaries)} - {None}
    if 1 in versions and len(versions) > 1:
        words = "one is a recording of version 1, whose memory counts mapped files on disk too; the other's does not"
        yield _Caveat(words, ["peak_memory_bytes"])
    if a.scopes != b.scopes:
        kinds = (" and ".join(_SCOPES.get(scope, "something else") for scope in sorted(run.scopes)) for run in (a, b))
        yield _Caveat("they cover different things: A is {}, B is {}".format(*kinds), FIGURES)


def _overlap(first: Row, second: Row) -> bool:
    """Tell whether two runs ran at the same time, which is all that ties the ranks of a plain torchrun together."""
    if not (first["timestamp"] and second["timestamp"]):
        return False
    return bool(-second["duration_seconds"] < second["timestamp"] - first["timestamp"] < first["duration_seconds"])


def _are_other_ranks(a: Run, b: Run) -> bool:
    ranks = [part["rank"] for part in (*a.parts, *b.parts)]
    return None not in ranks and len(set(ranks)) == len(ranks)


def _of_measuring(label: str, run: Run) -> Iterator[_Caveat]:
    if "log" in run.scopes:
        words = "is a log: its time is the log's, not a job's, and its figures are of whoever used the cards"
        yield _Caveat(f"{label} {words}")
    if "machine" in run.scopes:
        yield _Caveat(f"{label} is a recording of the whole machine, not of one job")
    if shared := [gpu for gpu in run.gpus if gpu["shared"]]:
        yield _Caveat(f"{label} shared {_numbers(shared)} with others: the figures are the whole card's", _OF_GPUS)
    unsure = [gpu for gpu in run.gpus if gpu["used_by_job"] is None and not gpu["shared"]]
    if unsure and run.scopes.isdisjoint(("log", "machine")):
        yield _Caveat(f"{label} may never have used {_numbers(unsure)}: it could not be told", _OF_GPUS)
    for words in run.result["warnings"]:
        is_of_gpus = words.startswith(("GPU ", "no GPU "))
        yield _Caveat(f"{label}: {words}", _OF_GPUS if is_of_gpus else FIGURES)


def _of_energy(label: str, run: Run) -> Iterator[_Caveat]:
    if run.result["energy_joules"] is None:
        why = "its GPUs gave none" if run.gpus else "it was seen on no GPU"
        yield _Caveat(f"{label} lacks a figure for energy: {why}")
    elif lacking := [gpu for gpu in run.gpus if gpu["energy_joules"] is None]:
        yield _Caveat(f"{label}'s energy lacks {_numbers(lacking)}, which gave none", ["energy_joules"])


def _of_energies(a: Run, b: Run) -> Iterator[_Caveat]:
    yield from _of_each(_of_energy, a, b)
    sources = [{gpu["energy_source"] for gpu in run.gpus} - {None} for run in (a, b)]
    if all(sources) and sources[0] != sources[1]:
        yield _Caveat("one run's energy is from the card's counter, and the other's from power samples, which is rough")


def _numbers(gpus: Sequence[Row]) -> str:
    return f"GPU {gpus[0]['index']}" if len(gpus) == 1 else f"{len(gpus)} GPUs"
