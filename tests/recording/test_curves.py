"""What a plot keeps of a long series: its peaks, its dips and its gaps."""

import random
from itertools import accumulate, pairwise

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


def job(end, seconds=range(4), **sample):
    """Return the rows of a job that is idle in 3 MiB at each of its samples."""
    idle = {"type": "sample", "cpu_seconds": 0, "memory_bytes": 3 * 2**20, "processes": 1, "cpu_limit_cores": 64}
    samples = [idle | {"elapsed_seconds": second} | sample for second in seconds]
    return [{"type": "header", "hz": 1, "elapsed_seconds": 0}, *samples, {"type": "end"} | end]


def bridged(line):
    """Return the longest time that the line is drawn across."""
    steps = pairwise(zip(line.times_s, line.values, strict=True))
    return max(now - then for (then, before), (now, after) in steps if None not in (before, after))


def test_a_peak_whose_time_is_unknown_is_a_level_across_the_run():
    sampled, level = drawn(job({"elapsed_seconds": 3.5, "peak_process_memory_bytes": 2 * 2**30}))["Memory"]
    assert set(sampled.highs) == {3 / 1024}
    assert (level.name, level.dashed, level.times_s, level.values) == ("peak, time unknown", True, [0, 3.5], [2, 2])


@pytest.mark.parametrize(
    ("end_s", "cpu_s", "sample", "last"),
    [
        pytest.param(3.8, 0.76, {}, (3.8, 0.95), id="a spin"),
        pytest.param(3.8, 3.2, {"processes": 4}, (3.8, 4), id="four that spin"),
        pytest.param(3.02, 0.018, {}, (3, 0), id="a tiny stretch"),
        pytest.param(3.8, 5, {}, (3, 0), id="children that were never seen"),
        pytest.param(3.8, 3.2, {"processes": 4, "cpu_limit_cores": 2}, (3, 0), id="more than its limit"),
        pytest.param(3.8, 0.9, {"processes": 100}, (3, 0), id="less than a tick each"),
        pytest.param(3.8, 1, {"cpu_seconds": 2}, (3, 0), id="children that were not waited for"),
    ],
)
def test_the_cpu_is_drawn_up_to_the_end_where_the_counts_can_tell(end_s, cpu_s, sample, last):
    (line,) = drawn(job({"elapsed_seconds": end_s, "cpu_seconds": cpu_s}, **sample))["CPU"]
    assert (line.times_s[-1], line.values[-1]) == pytest.approx(last)


@pytest.mark.parametrize("column", ["power_watts", "utilization_ratio", "memory_used_bytes", "temperature_celsius"])
def test_a_column_that_is_read_only_now_and_then_has_a_gap_for_each_pause(column):
    rows = [{"type": "gpu", "gpu": 0, "elapsed_seconds": second} for second in range(600)]
    rows = [row | ({} if 100 < second < 500 and second % 80 else {column: 1}) for second, row in enumerate(rows)]
    ((line,),) = drawn(rows).values()
    gaps = [time_s for time_s, value in zip(line.times_s, line.values, strict=True) if value is None]
    assert [time_s for time_s in gaps if 160 < time_s < 480] == [200, 280, 360, 440]


def test_a_pause_after_the_first_reading_is_a_gap_though_others_follow():
    times = [0, 100, 101, 200, 201, *range(300, 320)]
    ((line,),) = drawn({"type": "gpu", "gpu": 0, "elapsed_seconds": t, "power_watts": 300} for t in times).values()
    assert bridged(line) == 1


def test_pauses_close_together_are_gaps_in_memory_and_cpu_too():
    found = drawn(job({"elapsed_seconds": 420}, [*range(20), 100, 200, 300, *range(400, 420)]))
    assert [bridged(line) for (line,) in found.values()] == [1, 1]
