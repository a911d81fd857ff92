"""What a plot keeps of a long series: its peaks, its dips and its gaps."""

import random
from itertools import accumulate

import pytest

from rigvitals.recording.curves import Curve, Spread, aligned
from rigvitals.recording.report_plots import plots
from rigvitals.recording.summary import Summary

DICE = random.Random(0)


def points(times, value=lambda _: 5):
    curve = Curve()
    for time_s in times:
        curve.add(time_s, (value(time_s),) * 3)
    return curve.points()


def drawn(rows):
    summary = Summary()
    for row in rows:
        summary.add(row)
    return {plot.title: plot.lines for plot in plots(summary.result(), [summary])}


@pytest.mark.parametrize(
    ("times", "gaps"),
    [
        ([0, 1, 2, 60, 61], [31]),
        ([0, 100, 101, 102], [50]),
        ([0, 1, 2, 102], [52]),
        ([*range(21), 100, *range(200, 220)], [60, 150]),
        ([*range(0, 40_001, 5), *range(40_100, 86_400, 5)], [40_050]),
        (range(0, 86_400, 600), []),
        ([*range(100), *range(100, 2000, 30), *range(2000, 2100)], []),
        ([0, 0.1, 0.2, 0.3, 0.4, 0.5, 20, 40, 61], []),
        (list(accumulate(DICE.uniform(1, 9) for _ in range(5000))), []),
        ([7], []),
    ],
    ids=[
        *("a pause", "at the start", "at the end", "a lone reading", "shorter than a point"),
        *("a slow rate", "a rate that changes", "a rate that falls at the end", "jitter", "one reading"),
    ],
)
def test_a_pause_is_a_gap_and_a_slow_or_uneven_rate_is_none(times, gaps):
    assert [time_s for time_s, spread in points(times).items() if spread is None] == gaps


def test_a_day_keeps_a_peak_and_a_dip_of_one_second_at_their_times():
    found = points(range(86_400), lambda time_s: {1234: 690, 77_777: 60}.get(time_s, 300))
    assert len(found) <= 600
    assert {t: spread[1:] for t, spread in found.items() if spread.value != 300} == {
        1234: (300, 690),
        77_777: (60, 300),
    }


def test_a_line_begins_and_ends_at_the_very_readings_around_a_gap():
    found = points([*range(7, 40_001), *range(41_000, 86_400)], lambda time_s: time_s % 50)
    times = list(found)
    assert (times[0], times[-1]) == (7, 86_399)
    assert times[times.index(40_500) - 1 :][:3] == [40_000, 40_500, 41_000]


def test_aligned_series_keep_their_gaps_and_are_straight_between_their_points():
    times, (paused, slow) = aligned([points([0, 1, 2, 60, 61]), points([0, 20, 40, 61], lambda time_s: time_s)])
    assert [time_s for time_s, spread in zip(times, paused, strict=True) if spread is None] == [20, 31, 40]
    assert slow == [pytest.approx(Spread(time_s, time_s, time_s)) for time_s in times]


def test_a_gpu_that_stops_answering_has_a_gap_and_its_neighbour_none():
    seen = [(s, gpu) for s in range(600) for gpu in (0, 1) if not (gpu and 100 < s < 120)]
    lines = drawn({"type": "gpu", "elapsed_seconds": s, "gpu": gpu, "power_watts": 300} for s, gpu in seen)["GPU power"]
    assert [line.values.count(None) for line in lines] == [0, 1]


def test_every_pause_that_the_figures_leave_out_is_a_gap_even_in_a_row_of_them():
    times = [*range(10), 200, 400, 600, *range(800, 810)]
    (line,) = drawn({"type": "gpu", "elapsed_seconds": s, "gpu": 0, "power_watts": 300} for s in times)["GPU power"]
    assert line.values.count(None) == 4


def test_the_samples_of_marks_make_neither_gaps_nor_false_peaks_of_cpu():
    times = [*(count * 0.006 for count in range(20)), *(10 + count * 0.006 for count in range(20))]
    samples = [{"type": "sample", "elapsed_seconds": s, "cpu_seconds": round(s, 2), "memory_bytes": 1} for s in times]
    lines = drawn([{"type": "header", "elapsed_seconds": 0, "hz": 0.1}, *samples])
    assert None not in lines["Memory"][0].values
    assert max(lines["CPU"][0].highs) == pytest.approx(1, abs=0.13)
