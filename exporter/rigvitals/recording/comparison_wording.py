"""A comparison in words: the cells of its tables, and their layout in a terminal."""

import textwrap
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rigvitals import units
from rigvitals.errors import printable
from rigvitals.recording.comparison import NOISE, cards, hosts
from rigvitals.recording.rows import Row
from rigvitals.recording.runs import Run
from rigvitals.recording.wording import verdict

HEADER = ("", "A", "B", "change")
STARRED = "* not like for like: see the notes above"
_COLUMNS, _MAX_PHASES = 80, 12
_REASONS = ("killed", "pattern", "bottleneck", "try")


def _span(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else units.span(seconds)


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "duration_seconds": ("time", _span),
    "cpu_seconds": ("CPU time", _span),
    "peak_memory_bytes": ("peak memory", units.size),
    "energy_joules": ("GPU energy", units.energy),
    "gpu_busy_ratio": ("GPU busy", units.percent),
    "gpu_peak_memory_bytes": ("GPU memory", units.size),
}
_VERDICTS = {"memory_pattern": "memory pattern", "bottleneck": "bottleneck"}


def about(run: Run) -> str:
    """Say which run this is: its name, what ran, where and when."""
    result = run.result
    words = [" on ".join(filter(None, (result["command"], hosts(run)))) or "GPU log"]
    words += [f"{len(run.files)} ranks"] * (len(run.files) > 1) + [cards(run.gpus)] * bool(run.gpus)
    with suppress(OverflowError, OSError, ValueError):  # a time that no calendar has
        words += [time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at_s))] if (at_s := result["timestamp"]) else []
    return f"{run.name}: {', '.join(words)}"


def notes(comparison: Row) -> list[str]:
    """Return the warnings that are of these two runs in particular."""
    return [words for words in comparison["warnings"] if words != NOISE]


def cells(compared: Row) -> list[list[str]]:
    """Return the table of a comparison or of one of its phases, without the rows that neither run has."""
    rows = []
    for name, figure in compared["changes"].items():
        label, spell = _FIGURES[name]
        if figure["a"] is not None or figure["b"] is not None:
            sides = ["-" if figure[side] is None else spell(figure[side]) for side in "ab"]
            rows.append([label, *sides, _change(figure, spell)])
    for name, label in _VERDICTS.items():
        a, b = ((compared[side] or {}).get(name) for side in "ab")
        if a or b:
            known = a and b and "unknown" not in (a, b)
            rows.append([label, a or "-", b or "-", "-" if not known else "same" if a == b else "changed"])
    return rows


def has_star(comparison: Row) -> bool:
    figures = (figure for compared in (comparison, *comparison["phases"]) for figure in compared["changes"].values())
    return any(figure["change"] is not None and not figure["comparable"] for figure in figures)


def phase_title(phase: Row) -> str:
    only = "" if phase["a"] and phase["b"] else f" (only in {'A' if phase['a'] else 'B'})"
    return f"{phase['name']}{only}"


def reasons(result: Row) -> dict[str, str]:
    """Return the sentences behind a run's verdicts, by topic."""
    lines = verdict(result, None)
    return {topic: " ".join(words for name, words in lines if name == topic) for topic in _REASONS}


def as_text(comparison: Row, a: Run, b: Run) -> str:
    """Return the comparison for a terminal of 80 columns."""
    lines = [*_wrapped("A  ", about(a)), *_wrapped("B  ", about(b)), ""]
    if warnings := notes(comparison):
        lines += [*(line for words in warnings for line in _wrapped("note: ", words)), ""]
    lines += map(_row, [HEADER, *cells(comparison)])
    phases = _longest(comparison["phases"])
    for phase in phases:
        lines += [
            "",
            *_wrapped("", f"phase {phase_title(phase)}"),
            *(_row([f"  {first}", *rest]) for first, *rest in cells(phase)),
        ]
    if left_out := len(comparison["phases"]) - len(phases):
        lines += ["", f"--json and --html have {left_out} shorter phases too"]
    lines += [STARRED] * has_star(comparison) + [""]
    for label, run in (("A", a), ("B", b)):
        for topic, words in reasons(run.result).items():
            if topic != "try" or run is b:  # what to try on the run before is of no more use
                lines += _wrapped(f"{label}  {topic:<12}", words)
    return "\n".join([*lines, "", *_wrapped("", f"{NOISE[0].upper()}{NOISE[1:]}.")])


def _change(figure: Row, spell: Callable[[float], str]) -> str:
    change, ratio = figure["change"], figure["change_ratio"]
    if change is None:
        return "-"
    sign, amount = "+" if change > 0 else "-", spell(abs(change))
    if amount == spell(0):
        words = "same"
    elif spell is units.percent:
        words = sign + amount.replace("%", "point" if amount == "1 %" else "points")
    elif ratio is None or abs(ratio) >= 1000:
        words = sign + amount
    else:
        share = f"x{ratio + 1:.0f}" if ratio >= 9 else f"{100 * ratio:+.{int(not 0.1 <= abs(ratio) < 9)}f} %"
        words = f"{sign}{amount} ({share})"
    return words + " *" * (not figure["comparable"])


def _longest(phases: Sequence[Row]) -> list[Row]:
    def longer_s(phase: Row) -> float:
        return float(max(phase[side]["duration_seconds"] for side in "ab" if phase[side]))

    kept = {phase["name"] for phase in sorted(phases, key=longer_s, reverse=True)[:_MAX_PHASES]}
    return [phase for phase in phases if phase["name"] in kept]


def _row(row: Sequence[str]) -> str:
    label, a, b, change = row
    return f"{label:<16} {a:>17} {b:>17}   {change}".rstrip()


def _wrapped(lead: str, words: str) -> Iterator[str]:
    room = _COLUMNS - len(lead)
    for width in range(room, 1, -1):  # textwrap counts characters, and some take two columns
        lines = textwrap.wrap(printable(words).replace(" %", "\xa0%"), width, break_on_hyphens=False)
        if all(len(line) + sum(unicodedata.east_asian_width(c) in "WF" for c in line) <= room for line in lines):
            break
    for number, line in enumerate(lines):
        yield (" " * len(lead) if number else lead) + line.replace("\xa0", " ")
