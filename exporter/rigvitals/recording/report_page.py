"""A summary as a page with plots."""

from collections.abc import Sequence

from rigvitals import units
from rigvitals.recording.curves import Curve
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary
from rigvitals.recording.wording import title, verdict


def as_page(result: Row, summaries: Sequence[Summary]) -> str:
    from rigvitals.ui.page import Line, Plot, Table, Text, page

    def plot(caption: str, unit: str, scale: float, curves: dict[str, Curve], highest: bool = False) -> list[Plot]:
        for curve in curves.values():
            curve.widen(max(summary.elapsed_s for summary in summaries))
        points = {name: found for name, curve in curves.items() if (found := curve.points(highest))}
        times = sorted({time_s for found in points.values() for time_s in found})
        lines = [
            Line(name, [found[t] / scale if t in found else None for t in times]) for name, found in points.items()
        ]
        return [Plot(caption, times, lines, unit, dated=False)] if lines else []

    names = [f"{n}: {s.header.get('host', '')} " if len(summaries) > 1 else "" for n, s in enumerate(summaries)]
    own = {name or "job": summary for name, summary in zip(names, summaries, strict=True)}
    gpus = {f"{n}GPU {g.index}": g for n, s in zip(names, summaries, strict=True) for g in s.gpus().values()}
    limit = f", of a limit of {units.size(result['memory_limit_bytes'])}" if result["memory_limit_bytes"] else ""
    parts: list[Text | Table | Plot] = [
        Text(f"{topic.capitalize()}: {words}") for topic, words in verdict(result, None)
    ]
    parts += plot(f"Memory{limit}", "GiB", 2**30, {n: s.curves["memory_bytes"] for n, s in own.items()}, highest=True)
    parts += plot("CPU", "cores", 1, {n: s.curves["cores"] for n, s in own.items()})
    for caption, unit, scale, column in (
        ("GPU utilisation", "%", 0.01, "utilization_ratio"),
        ("GPU memory", "GiB on the GPU", 2**30, "memory_used_bytes"),
        ("GPU power", "W", 1, "power_watts"),
        ("GPU temperature", "°C", 1, "temperature_celsius"),
    ):
        parts += plot(
            caption, unit, scale, {n: g.curves[column] for n, g in gpus.items()}, column == "memory_used_bytes"
        )
    return page(title(result), parts)
