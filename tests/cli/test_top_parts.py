"""The parts of `top` that need no terminal: layout at every size, histories, and the decoding of keys."""

import json
import re
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyte.screens import wcwidth

from rigvitals.ui.top import nodes, tables
from rigvitals.ui.top.blocks import Display, Place, painted_line
from rigvitals.ui.top.charts import Curve, sparkline
from rigvitals.ui.top.histories import Histories, Rounds
from rigvitals.ui.top.keys import Keyboard
from rigvitals.ui.top.navigation import Navigation
from rigvitals.ui.top.nodes import Answer, Node, Snapshot, Source, remote
from rigvitals.ui.top.pages import page
from rigvitals.ui.top.replies import Event, View, parse
from rigvitals.ui.top.selection import Choice
from tests.support.scrapes import eventually

GIB = 2**30
RELEASED = json.loads(Path(__file__).with_name("top-6d64ac1.json").read_text())["now"]
LONGEST, WIDE = "n" * 63 + "/" + "p" * 63, "研究/" + "訓練e\u0301" * 20
USUAL = Display(80, 24, "utf-8")


def snapshot(names, host="node1", **figures):
    """Return a node with 16 GPUs, whose first workload has them all and whose second has every other one."""
    workloads = [
        RELEASED["workloads"][0]
        | {"id": f"pod/{name}", "name": name, "gpus": list(range(0, 16, number + 1)) if number < 2 else []}
        | {"cpu_cores": number, "bottleneck": "memory_bandwidth", "memory_exhaustion_seconds": 12, "oom_kills": 3}
        | figures
        for number, name in enumerate(names)
    ]
    process = {"pid": 4194303, "user": "firstname.lastname@example.org", "program": "pt_main_thread\x1b"}
    process |= {"workload": workloads[0]["id"], "memory_bytes": GIB, "utilization_ratio": 1}
    gpu = RELEASED["gpus"][0] | {"processes": [process]}
    gpus = [gpu | {"index": n, "uuid": f"GPU-{n}", "name": f"NVIDIA H{n % 2 + 1}00 NVL"} for n in range(16)]
    ended = [{"id": "slurm/7", "kind": "slurm", "name": "7", "user": "ada", "gpus": [0], "oom_kills": 1, "ended": 9}]
    reply = RELEASED | {"host": host, "gpus": gpus, "workloads": workloads, "ended_workloads": ended}
    memory = {"memory_bytes": [GIB * n for n in range(30)], "memory_limit_bytes": [40 * GIB] * 30}
    past = {"cpu_cores": [1] * 30, "containers": {"main": memory | {"memory_exhaustion_seconds": [11] * 30}}}
    rounds = Rounds().extended(list(range(30)), {workload["id"]: past for workload in workloads}, 1, 30)
    devices = Rounds().extended([1, 2], {"GPU-0": {"utilization_ratio": [0, 1]}}, 1, 30)
    events = [Event(5, "info", f"{name} started.", None, f"pod/{name}") for name in names]
    return Snapshot(remote(host), Answer(reply, parse(View, reply)), Histories(devices, rounds, events=events))


def text_of(place, snapshots, display):
    return [painted_line(line) for block in page(place, snapshots, display, Choice()) for line in block.lines]


def width(line):
    return sum(map(wcwidth, line))


def frame(navigation, *keys):
    for key in keys:
        navigation.press(key)
    return "\n".join(map(painted_line, navigation.frame()))


HARD = [
    snapshot([LONGEST, WIDE, "short"], host="h" * 90),
    Snapshot(remote("https://proxy.example.org/" + "u" * 90), Answer(error="certificate " * 12), Histories()),
]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_no_line_is_wider_than_the_terminal_and_nothing_is_lost_at_any_width(encoding):
    places = [Place("overview"), Place("gpu", 0, "GPU-0"), Place("workload", 0, f"pod/{LONGEST}")]
    places += [Place("workload", 0, "slurm/7"), Place("events"), Place("help")]
    whole = [
        LONGEST,
        WIDE.encode(encoding, "backslashreplace").decode(encoding),
        "h" * 90,
        "u" * 90,
        "certificate" * 12,
    ]
    whole += ["0-15", "0,2,4,6,8,10,12,14", "memory_bandwidth", "OOMIN", "KILLS", "BOUNDBY", "H200NVL", "NVLink"]
    whole += ["4194303", "firstname.lastname@example.org", r"pt_main_thread\x1b", "42.0/128GiB", "7(ada)"]
    whole += ["".join(finding["advice"].split()) for finding in RELEASED["status"]["findings"]]
    for columns in (20, 27, 39, 50, 64, 79, 80, 81, 100, 132, 240):
        overview, *others = (text_of(place, HARD, Display(columns, None, encoding)) for place in places)
        for lines in (overview, *others):
            assert max(map(width, lines)) <= columns, "\n".join(lines).encode(encoding)
        joined = "".join("".join(overview).split()).casefold()
        assert [text for text in whole if text.casefold() not in joined] == []


def test_at_80_columns_the_hardest_rows_keep_the_verdicts_in_the_header_and_their_figures_under_it():
    lines = text_of(Place("overview"), HARD, USUAL)
    (header,) = (line for line in lines if line.startswith(" WORKLOAD"))
    assert header.split() == ["WORKLOAD", "GPUS", "GPU", "MEM", "OOM", "IN", "KILLS", "BOUND", "BY"]
    rows = [line for line in lines if " 12 s " in line]
    assert [width(row.partition("memory_bandwidth")[0]) for row in rows] == [header.index("BOUND BY")] * 3


KEYS = ["up", "down", "tab", "shift-tab", "page-up", "page-down", "home", "end", "enter", "escape", *"sSr/e?訓x"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(KEYS) | st.tuples(st.integers(1, 90), st.integers(1, 30)), min_size=8, max_size=16))
def test_any_keys_at_any_size_give_a_frame_that_fits(steps):
    navigation = Navigation(HARD, USUAL)
    for step in steps:
        if isinstance(step, tuple):
            navigation.display = Display(*step, "utf-8")
        lines, display = frame(navigation, *[step] * isinstance(step, str)).split("\n"), navigation.display
        assert len(lines) == display.rows
        assert max(map(width, lines)) <= display.columns or display.columns < 20


def test_the_down_key_alone_brings_every_line_onto_a_short_screen():
    navigation, wanted = Navigation(HARD, Display(80, 10, "utf-8")), text_of(Place("overview"), HARD, USUAL)
    seen = {line[1:] for _ in wanted for line in (frame(navigation) + "\n" + frame(navigation, "down")).split("\n")}
    assert {line[1:] for line in wanted} <= seen


def test_of_500_workloads_only_those_in_sight_are_drawn_and_the_selection_outlasts_a_round(monkeypatch):
    drawn, names = [], [f"ml/job-{number}" for number in range(500)]
    monkeypatch.setattr(tables, "sparkline", lambda *arguments: drawn.append(1) or sparkline(*arguments))
    navigation = Navigation([snapshot(names)], USUAL)
    screen = frame(navigation, "tab", "tab", *["down"] * 300)
    assert (screen.split()[0], ">ml/job-300 " in screen) == ("WORKLOAD", True)
    assert 0 < len(drawn) < 3 * USUAL.rows
    navigation.snapshots = [snapshot(names[100:])]
    assert ">ml/job-300 " in frame(navigation)
    assert re.match(r" WORKLOAD.*\n ml/job-499 ", frame(navigation, *"ssss"))


def test_a_forecast_goes_on_from_the_last_value_to_the_limit():
    lines = text_of(Place("workload", 0, "pod/a"), [snapshot(["a"])], USUAL)
    at = lines.index(" Memory 29.0 GiB   peak 29.0 GiB   limit 40.0 GiB   runs out in about 11 s")
    top, second = lines[at + 1 : at + 3]
    assert top == "   40.0 GiB " + " " * 30 + "." * 11  # a column for each of 30 rounds, then one for each second left
    assert second.endswith("▇")


def test_histories_are_fetched_once_and_missed_rounds_are_gaps():
    kept, asked = {10: 0, 11: 1, 12: None, 13: 1, 14.6: 1, 18: 0.5}, []

    def history(since=0):
        asked.append(since)
        times = [time for time in kept if since < time <= view.time]
        events = [{"time": time, "level": "info", "text": "x"} for time in times[:1]]
        return {"times": times, "machine": {}, "gpus": {"g": {"busy": [kept[t] for t in times]}}, "events": events}

    def of_workloads():
        return {"times": [], "workloads": {}}

    histories = Histories()
    for time in (11, 11, 13, 18):
        view = parse(View, RELEASED | {"time": time, "ended_workloads": []})
        histories = histories.brought_up_to(view, None, history, of_workloads)
    assert (asked, [event.time for event in histories.events]) == ([0, 11, 13], [10, 12, 14.6])
    assert sparkline(Curve(histories.devices.of("g", "busy"), 1), 30, USUAL).lstrip() == "▁▇ ▇▇  ▄"
    view = view._replace(time=10)  # the clock was set back
    assert histories.brought_up_to(view, None, history, of_workloads).devices.times == [10]


def test_the_first_screen_waits_for_its_histories_but_the_readings_do_not(monkeypatch):
    monkeypatch.setattr(nodes, "_FIRST_HISTORIES_WITHIN_S", 600)
    may_answer, reply = threading.Event(), {"times": [1, 2], "machine": {}, "gpus": {}}
    with closing(Node(Source("a", lambda: RELEASED, lambda: may_answer.wait() and reply, None), 600, True)) as node:
        eventually(lambda: node.snapshot().answer.view)
        assert node.whole_snapshot().answer.view is None
        may_answer.set()
        first = eventually(lambda: (shown := node.whole_snapshot()).answer.view and shown)
    assert first.histories.devices.times == [1, 2]


def test_a_narrow_history_keeps_both_a_short_gap_and_the_peak_before_it():
    values = [0] * 12 + [1, None, 0] + [0] * 15
    assert sparkline(Curve(values, 1, max), 10, USUAL) == "▁▁▁▇ ▁▁▁▁▁"


def test_the_memory_of_a_gpu_that_has_gone_silent_is_not_drawn_as_full():
    node = snapshot(["a"])
    silent = node.answer.view.gpus[0]._replace(up=False, memory_used_bytes=None, memory_total_bytes=None)
    past = Rounds().extended([1], {"GPU-0": {"utilization_ratio": [0], "memory_used_bytes": [GIB]}}, 1, 30)
    answer = node.answer._replace(view=node.answer.view._replace(gpus=(silent,)))
    lines = text_of(Place("overview"), [Snapshot(node.source, answer, Histories(past))], USUAL)
    assert [re.findall("[▁-█]", line) for line in lines if "NO ANSWER" in line] == [["▁"]]


def test_keys_are_the_same_however_the_reads_split_them():
    typed = "\x1b[A\x1bOB\x1b[5~\x1b[6~\x1b[1~\x1b[F\x1b[1;5B\x1b[15~\x1b[[A\x1b\x1b[Zqü\x1bq\r\x7f".encode()
    wanted = ["up", "down", "page-up", "page-down", "home", "end", "down", "escape", "shift-tab", "q", "ü"]
    for size in range(1, len(typed) + 1):
        keyboard = Keyboard("utf-8")
        keys = [key for at in range(0, len(typed), size) for key in keyboard.keys(typed[at : at + size], 0)]
        assert keys == [*wanted, "escape", "q", "enter", "backspace"]
    assert [keyboard.keys(*read) for read in ((b"\x1b", 0), (b"", 0.1), (b"", 0.5))] == [[], [], ["escape"]]
    assert [keyboard.keys(*read) for read in ((b"\x1b[", 1), (b"", 9), (b"A", 9))] == [[], [], ["A"]]
