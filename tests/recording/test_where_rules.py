"""The rules of `run --where`, on made-up time."""

import json
import math
import os
import random
import time
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.recording.where.activity import Scheduled, Use, is_at_work, weigh
from rigvitals.recording.where.agent.mailbox import STACKS, Mailbox
from rigvitals.recording.where.agent.stacks import PACKAGE, STANDARD, USERS, locate
from rigvitals.recording.where.channel import Channel, Place, Sighting, Snapshot, parse_sightings, parse_snapshot
from rigvitals.recording.where.leaks import Leaks
from rigvitals.recording.where.ledger import Ledger
from rigvitals.recording.where.places import Places, in_words
from rigvitals.recording.where.sources import function_at, with_function
from rigvitals.recording.where.spy import parse_dump
from rigvitals.recording.where.suspects import growing_lines

MIB = 2**20
LIBRARY, SITE = "/usr/lib/python3.11/", "/venv/lib/python3.11/site-packages/"


class Job:
    """Processes whose lines hold `lines[number](seconds)` MiB, with agents that follow orders."""

    def __init__(self, lines, seconds, limit_mib=math.inf, importing_s=0, workers=1):
        self.windows, self.warnings, self.traced_s = [], [], 0
        self._open, places, peak = {}, Places(), 0
        leaks = Leaks(self, lambda _: limit_mib * MIB - size, places.add, lambda _, said: self.warnings.append(said))
        for tick in range(int(seconds * 5)):
            self._now_s = now_s = tick / 5
            size = int((50 + sum(held(now_s) for held in lines.values())) * MIB)
            if size > limit_mib * MIB:
                break
            peak = max(peak, size)
            self.traced_s += 0.2 * bool(self._open)
            for pid, lowest in self._open.items():  # only what was allocated in the window is traced
                lowest |= {line: min(held(now_s), lowest.get(line, math.inf)) for line, held in lines.items()}
                traced = {Place("a.py", n): (int((held(now_s) - lowest[n]) * MIB), 0) for n, held in lines.items() if n}
                if tick % 2:
                    leaks.see_snapshot(pid, now_s, Snapshot("open", now_s - self.windows[-1], 5000, traced))
            for pid in range(1, workers + 1):
                leaks.see_size(pid, now_s, size, peak)
                if tick % 5 == 2:
                    leaks.see_agent(pid, now_s, is_importing=now_s < importing_s + 0.5)
        for pid in range(1, workers + 1):
            leaks.end(pid, now_s)
        self.named = [place["line"] for place in places.result()]

    def order(self, pid, every_s, max_bytes):
        self.windows.append(self._now_s)
        self._open[pid] = {}

    def cancel(self, pid):
        del self._open[pid]


def test_fifteen_seconds_are_enough_after_five_of_imports():
    job = Job({1: lambda s: 40 * min(s, 5), 2: lambda s: 2 * max(0, s - 5)}, 15, importing_s=5)
    assert job.named == [2]
    assert min(job.windows) > 5


@pytest.mark.parametrize(
    ("held", "windows"),
    [
        (lambda s: 50 * min(s, 4), 0),
        (lambda s: 50 * min(s, 4) + (s > 6), 0),
        (lambda s: 40 * (s % 3), 0),
        (lambda s: 300 * (s > 20), 0),
        (lambda s: 300 * (20 < s < 21), 0),
        (lambda s: 5 * min(s, 60), 1),
        (lambda s: 5 * (s % 40), 1),
        (lambda s: 200 * (1 - math.exp(-s / 10)), 2),
    ],
    ids=["warm-up", "and a trifle", "sawtooth", "stage", "spike", "long warm-up", "slow sawtooth", "cache"],
)
def test_a_healthy_hour_is_traced_twice_at_most_and_names_no_line(held, windows):
    job = Job({1: held}, 3600)
    assert (len(job.windows), job.named, job.warnings) == (windows, [], [])


def test_a_leak_after_a_long_load_gets_a_second_window():
    assert Job({1: lambda s: 50 * min(s, 12), 2: lambda s: 2 * max(0, s - 12)}, 60).named == [2]


def test_a_leak_that_is_faster_than_the_load_before_it_takes_over_its_blame():
    assert Job({1: lambda s: 5 * min(s, 12), 2: lambda s: 20 * max(0, s - 12)}, 40).named == [2]


def test_a_steady_leak_is_traced_once_in_ten_minutes():
    assert len(Job({1: lambda s: 5 * s}, 600).windows) == 1


def test_a_window_is_not_made_longer_for_a_warm_up_that_ends_in_it():
    job = Job({1: lambda s: 5 * min(s, 8)}, 60)
    assert (job.named, len(job.windows)) == ([], 1)
    assert job.traced_s < 5


def test_a_window_is_made_longer_for_slow_steps():
    assert Job({1: lambda s: 9 * (s // 2.9)}, 20).named == [1]


def test_a_temporary_that_fills_the_window_is_not_named_and_the_gap_is_said():
    rows, warnings = [], []
    leaks = Leaks(Mock(), lambda _: math.inf, rows.append, lambda _, said: warnings.append(said))
    for tick in range(40):
        size = (50 + 2 * tick) * MIB  # 10 MiB a second
        leaks.see_size(1, tick / 5, size, size)
        leaks.see_agent(1, tick / 5, is_importing=False)
    for snapshot in snapshots(temporary=[(12 * MIB * n, 0) for n in range(8)]):  # 24 MiB a second
        leaks.see_snapshot(1, 8, snapshot)
    leaks.see_snapshot(1, 8, Snapshot("full", 4, 0, {}))
    leaks.end(1, 15)
    assert [row["type"] for row in rows] == ["tracing", "tracing"]
    assert ["too many objects" in said for said in warnings] == [True]


def test_of_a_leak_and_a_slow_sawtooth_only_the_leak_stays_named():
    assert Job({1: lambda s: 20 * (s % 30), 2: lambda s: 2 * s}, 300).named == [2]


def test_a_leak_that_pauses_is_named_again():
    held = {1: lambda s: 5 * (min(s, 15) + max(0, s - 40))}
    assert (Job(held, 39).named, Job(held, 90).named) == ([], [1])


def test_a_slow_leak_is_found_in_the_end():
    assert Job({1: lambda s: s / 60}, 600).named == [1]


def test_growth_that_no_line_explains_is_said_and_traced_for_under_a_hundredth_of_the_time():
    job = Job({0: lambda s: s, 1: lambda s: s / 100}, 7200)
    assert (job.named, len(job.warnings)) == ([], 1)
    assert job.traced_s < 72


def test_few_of_many_workers_are_traced():
    job = Job({1: lambda s: 5 * s}, 120, workers=64)
    assert (job.named, len(job.windows), job.warnings) == ([1], 4, [])


def test_only_a_limit_that_is_near_hurries_the_window():
    held = {1: lambda s: 30 * s}
    assert Job(held, 5, limit_mib=200).named == [1]
    assert Job(held, 5, limit_mib=2000).windows == []


def snapshots(**series):
    rows = zip(*series.values(), strict=True)
    return [
        Snapshot("open", n / 2, 0, {Place(name, 1): value for name, value in zip(series, row, strict=True)})
        for n, row in enumerate(rows)
    ]


def test_tensors_take_the_blame_only_for_growth_that_bytes_do_not_explain():
    tensors = [(80 * n, n) for n in range(20, 180, 20)]
    in_flight = [(80 * n, n) for n in (2, 40, 3, 60, 2, 50, 3, 70)]
    found = growing_lines(snapshots(kept=tensors, in_flight=in_flight), 10 * MIB, 3)
    assert [place.file for place in found] == ["kept"]
    found = growing_lines(snapshots(losses=tensors, data=[(5 * MIB * n, 0) for n in range(8)]), 10 * MIB, 3)
    assert [place.file for place in found] == ["data"]


def test_a_list_from_before_the_window_counts_by_what_it_gains():
    resized = [(MIB * n, 0) for n in (0, 0, 60, 62, 64, 66, 68, 70)]
    assert growing_lines(snapshots(a=resized), 4 * MIB, 3) == {Place("a", 1): 4 * MIB}


def test_a_temporary_that_lives_on_is_no_leak_but_a_leak_on_its_line_is():
    temporary = [0, 0, 96, 96, 96, 192, 96, 96]
    assert growing_lines(snapshots(a=[(MIB * n, 0) for n in temporary]), MIB, 2) == {}
    assert growing_lines(snapshots(a=[(MIB * (n + 96 * (n % 3 == 1)), 0) for n in range(8)]), 2 * MIB, 3)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([f"{SITE}torch/nn.py f", "/home/model.py forward", "/home/train.py <module>"], (1, USERS, "")),
        (["<string> __init__", "/home/train.py <module>"], (1, USERS, "")),
        ([f"{LIBRARY}queue.py get", "<string> <module>"], (1, USERS, "spare")),
        ([f"{LIBRARY}threading.py join", f"{SITE}tool.py main"], (1, PACKAGE, "joins")),
        ([f"{SITE}torch/a.py <module>", "<frozen importlib._bootstrap> f", "/a.py <module>"], (2, USERS, "imports")),
        (["/home/b.py work", "<frozen importlib._bootstrap> f", "/a.py <module>"], (0, USERS, "")),
        ([f"{LIBRARY}multiprocessing/resource_tracker.py main", "<string> <module>"], (0, STANDARD, "")),
        (
            [
                *(f"{LIBRARY}multiprocessing/{name}.py f" for name in ("pool", "process", "popen_fork")),
                "/home/train.py <module>",
            ],
            (0, STANDARD, ""),
        ),
    ],
)
def test_the_innermost_line_of_the_users_is_named(frames, expected):
    assert locate([tuple(frame.rsplit(" ", 1)) for frame in frames]) == expected


def test_a_thread_that_waits_for_a_cpu_is_not_called_blocked():
    starved, asleep = Scheduled(running=0.1, queued=0.9), Scheduled(running=0.02, queued=0.15)
    assert is_at_work(0.1, 1, 1, starved) is True
    assert is_at_work(0, 0.1, 0.1, starved) is None
    assert is_at_work(0, 1, 1, asleep) is False
    assert is_at_work(0.1, 1, 1, asleep) is False  # it was once seen waking


def test_helpers_and_workers_count_only_as_far_as_their_leader_waits():
    def seen(thread, line, seconds, runs):
        return Sighting(seconds, 0, thread, USERS, "", Place("a.py", line)), runs

    def waits(uses):
        return {use.place.line: use.seconds for use in uses if use.what == "waiting"}

    uses, passed_on = weigh(1, [seen(1, 10, 1, True), seen(2, 20, 1, False)], None)
    assert (waits(uses), passed_on) == ({}, 0)
    uses, passed_on = weigh(1, [seen(1, 10, 0.8, True), seen(1, 11, 0.2, False), seen(2, 20, 1, False)], None)
    in_worker, _ = weigh(3, [seen(3, 30, 1, False)], passed_on)
    assert waits(uses)[11] > max(waits(uses)[20], waits(in_worker)[30]) > 0


def test_a_day_of_64_workers_takes_under_3_mb_and_keeps_its_shares():
    ledger, places, written, lines = Ledger(), Places(), 0, random.Random(1)
    file = "/home/someone/projects/a-long-name/src/package/training/loop.py"
    for age_s in range(0, 86400, 10):
        for pid in lines.sample(range(10**6, 10**6 + 64), 4):
            ledger.add(pid, Use("time", pid, Place(file, 1, "step"), 5, True))
            for what in ("time", "waiting"):
                ledger.add(pid, Use(what, pid, Place(file, lines.randrange(2, 150), "other"), 5, True))
        for row in ledger.rows(age_s, last=False):
            written += len(json.dumps(row | {"elapsed_seconds": age_s + 0.123}, separators=(",", ":"))) + 1
            places.add(row)
    assert written < 3e6
    assert (places.result()[0]["line"], places.result()[0]["share"]) == (1, pytest.approx(0.5, abs=0.01))


def test_a_launchers_wait_is_named_only_where_there_is_no_code_of_the_users():
    def files(*uses):
        ledger, rows = Ledger(), []
        for age_s, use in enumerate(uses):
            ledger.add(1, use)
            rows += ledger.rows(age_s * 2, last=use is uses[-1])
        return [row["file"] for row in rows]

    launcher = Use("waiting", 1, Place("torchrun", 1), 1, False)
    assert files(launcher, Use("time", 1, Place("train.py", 1), 1, True)) == ["train.py"]
    assert files(launcher) == ["torchrun"]


def test_a_line_of_many_workers_is_one_entry_and_rows_may_lack_columns():
    places = Places()
    for pid in range(1, 65):
        places.add(dict(what="time", pid=pid, file="a.py", line=1, function="f", weight=3 if pid == 9 else 1))
    places.add(dict(what="time", file="b.py", line=2, weight=22))
    for row in ({}, dict(what="time", weight=9), dict(what="new", file="c.py", line=1, weight=9)):
        places.add(row)
    places.add(dict(what="time", file="c.py", line=3, weight=-500))
    assert list(in_words(places.result())) == [
        ("works at", "a.py:1 in f (pid 9), 75 % of the work"),
        ("works at", "b.py:2, 25 % of the work"),
    ]


def test_lines_that_were_seen_once_or_twice_are_not_named():
    places = Places()
    for line, weight in enumerate((0.2, 0.2, 0.1, 0.1, 0.1), 1):
        places.add(dict(what="time", file="a.py", line=line, weight=weight, elapsed_seconds=15))
    assert places.result() == []


def test_a_heavy_line_outlasts_a_flood_of_others():
    places = Places()
    places.add(dict(what="time", file="a.py", line=1, weight=5000))
    for line in range(2, 5002):
        places.add(dict(what="time", file="a.py", line=line, weight=1))
    assert [(place["line"], place["share"]) for place in places.result()] == [(1, 0.5)]


@given(st.lists(st.sampled_from(["\t", "\n", "open", "1", "0.5", "-1", "nan", "1e999", "9" * 30, "a.py", ""])))
def test_whatever_a_job_sends_gives_finite_numbers_or_nothing(cells):
    text = "\t".join(cells) + "\n1.5\t0.5\t7\t0\t\ta.py\t3\tf\t3"
    assert parse_sightings(text)[-1] == Sighting(1.5, 0.5, 7, USERS, "", Place("a.py", 3, "f"), 3)
    assert all(0 <= sighting.seconds < 1e8 for sighting in parse_sightings(text))
    assert (snapshot := parse_snapshot(text)) is None or 0 <= snapshot.at_s < 1e8


def test_a_recorder_that_does_not_read_gets_one_bounded_message():
    channel = Channel()
    try:
        mailbox = Mailbox(channel.environment(False)["RIGVITALS_WHERE"], os.getpid())
        rows = [(1.0, 0.0, 7, 0, "", "x" * 5000 + ".py", line, "f", line) for line in range(1, 500)]
        assert [mailbox.send(STACKS, rows) for _ in range(3)] == [True, False, False]
        ((pid, sightings),) = channel.receive()
        assert (pid, sightings[0].place.line) == (os.getpid(), 1)
        assert len(repr(sightings)) < 6000
        assert mailbox.send(STACKS, rows)
    finally:
        channel.close()
    assert not mailbox.is_open()


@pytest.mark.parametrize("text", ["", "null", "[1]", '[{"frames": 3}]', '{"a": 1}', "[" * 100_000])
def test_what_is_no_dump_of_py_spy_gives_nothing(text):
    assert parse_dump(text, 1, 1) is None


def test_the_function_comes_from_the_source_unless_that_was_edited(tmp_path):
    source = "class A:\n    x = 1\n    def f(self):\n        def g():\n            pass\n        return 2\ny = 3\n"
    assert [function_at(source, line) for line in (2, 5, 6, 7, 9)] == ["A", "g", "f", "<module>", None]
    assert function_at("def f(:", 1) is None
    (path := tmp_path / "a.py").write_text(source)
    os.mkfifo(tmp_path / "pipe.py")
    assert with_function(Place(str(path), 6), os.getpid(), time.time() + 9).function == "f"
    assert with_function(Place(str(path), 6), os.getpid(), time.time() - 9).function is None
    assert with_function(Place(str(tmp_path / "pipe.py"), 6), os.getpid(), time.time() + 9).function is None
