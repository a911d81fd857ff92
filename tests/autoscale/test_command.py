import json
import random
import re
import subprocess
from itertools import pairwise

import pytest
import yaml

from deploy.autoscaling.generate import files
from rigvitals.cli import main
from tests.autoscale.support import VLLM, policy_file
from tests.support.needs import ROOT, program

START = 1_704_196_800


@pytest.fixture
def command(tmp_path, capsys):
    def run(action, *flags, **changes):
        status = main(["autoscale", action, str(policy_file(tmp_path, **changes)), *map(str, flags)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def trace(tmp_path):
    """Noisy minutes, with ten hours missing in the middle."""
    dice = random.Random(1)
    values = {START + 60 * m: round(dice.uniform(0, 1 + m // 100 % 3), 3) for m in [*range(400), *range(1000, 1400)]}
    (tmp_path / "load.csv").write_text("timestamp,value\n" + "".join(f"{t},{v}\n" for t, v in values.items()))
    return tmp_path / "load.csv", values


def test_the_totals_follow_from_the_changes(command, trace):
    path, values = trace
    status, output, errors = command("simulate", "--trace", path, "--json", max_replicas=10)
    report = json.loads(output)
    assert (status, list(report)) == (0, ["rigvitals", "threshold", "guarded", "hpa"])
    assert "left out of the totals" in errors
    for result in report.values():
        changes = [(0, result["initial_replicas"]), *((c["time"], c["replicas"]) for c in result["changes"])]
        steps = [(time, after > before) for (_, before), (time, after) in pairwise(changes)]
        assert (result["scale_outs"], result["scale_ins"]) == tuple(map([up for _, up in steps].count, (True, False)))
        assert result["flaps"] == sum(a[1] != b[1] and b[0] - a[0] <= 1800 for a, b in pairwise(steps))
        at, count, counts = dict(changes), changes[0][1], {}
        for time in range(START, START + 1400 * 60, 15):
            counts[time] = count = at.get(time, count)
        covered = [time for time in counts if time - time % 60 in values]
        ready = {time: min(counts.get(time - ago, changes[0][1]) for ago in range(0, 121, 15)) for time in covered}
        assert result["replica_hours"] == pytest.approx(sum(counts[time] for time in covered) / 240)
        assert result["overloaded_minutes"] == sum(values[t - t % 60] > 0.55 * ready[t] + 1e-9 for t in covered) / 4
        assert result["covered"] == [[START, START + 24_000], [START + 60_000, START + 84_000]]
    assert report["hpa"]["replica_hours"] == pytest.approx(report["rigvitals"]["replica_hours"], rel=0.05)


def test_the_page_has_a_plot_for_each_autoscaler_and_the_table_a_row(command, trace, tmp_path):
    _, output, _ = command("simulate", "--trace", trace[0], "--html", tmp_path / "page.html", max_replicas=10)
    plots = [json.loads(data) for data in re.findall('application/json">(.*?)<', (tmp_path / "page.html").read_text())]
    assert [plot["title"].partition(":")[0] for plot in plots] == [line.split()[0] for line in output.split("\n")[1:5]]
    lines = {line["name"]: dict(zip(plots[0]["times_s"], line["values"], strict=True)) for line in plots[0]["lines"]}
    assert lines["load"][START] == pytest.approx(trace[1][START] + 0.45 * lines["replicas"][START])
    assert lines["load"][START + 24_000] is None


def test_a_raw_series_is_warned_of(command, trace):
    assert "pass --scale or --peak" in command("simulate", "--trace", trace[0], "--scale", 100)[2]


@pytest.mark.parametrize(
    ("words", "changes", "fix"),
    [
        ("render --format hpa", {}, "add 'deployment: NAME'"),
        ("render --format hpa", VLLM | {"min_replicas": 0, "wake": "held"}, "use --format keda"),
        ("simulate --trace {trace} --signal vllm", {}, "one of memory"),
        ("simulate --trace {trace} --service-time 2s", {}, "does not count requests"),
        ("simulate --trace {trace} --service-time 2", VLLM, "a number and a unit"),
        ("render --prometheus-url prometheus:9090", {}, "write it as in http"),
        ("render --out {trace}", {}, "a place that can be written"),
        ("simulate --trace {trace}", {"baseline": "measured"}, "--baseline 0.45"),
        ("simulate --trace {trace} --baseline nan", {}, "use from 0"),
        ("simulate --trace {trace}", {"signal": ["cpu", "memory"], "baseline": 0}, "pass --signal"),
        ("simulate --trace {trace} --scale 0", {}, "above 0"),
        ("simulate --trace {trace} --initial-replicas 3", {}, "from 1 to 2"),
        ("simulate --trace {trace} --html {trace}", {}, "would be overwritten"),
        ("simulate --trace {trace}.none", {}, "No such file"),
    ],
)
def test_a_refusal_is_one_line_with_the_fix(command, trace, words, changes, fix):
    status, output, errors = command(*words.format(trace=trace[0]).split(), **changes)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert fix in errors


@pytest.fixture
def simulate(command, tmp_path):
    def run(cells, *flags):
        rows = (f"{pod},{START + 600 * n},{cell}\n" for pod in ("a", "b") for n, cell in enumerate(cells))
        (tmp_path / "units.csv").write_text("pod,time,load\n" + "".join(rows))
        return command(
            "simulate", "--trace", tmp_path / "units.csv", "--json", "--column", "b", *flags, max_replicas=20
        )

    return run


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["512 MiB", "2 GiB", "4 GiB"], "--capacity 1GiB"),
        (["512 MiB", "2 GiB", "4 GiB"], "--peak 4"),
        ([2**29, 2**31, 2**32], "--capacity 1GiB"),
        (["250 req/s", "1K req/s", "2K req/s"], "--capacity 500"),
        ([0.25, 1, 2], "--capacity 500m"),
        (["250m", "1", "2"], "--capacity 500m"),
        (["250 ms", "1 s", "2 s"], "--scale 2"),
        (["50%", "200%", "400%"], "--capacity 100%"),
    ],
)
def test_a_trace_with_units_is_simulated_like_its_replicas_worth(simulate, cells, flags):
    plain = simulate([0.5, 2, 4])
    assert json.loads(plain[1])["rigvitals"]["scale_outs"]
    assert simulate(cells, *flags.split()) == plain


@pytest.mark.parametrize(
    ("cells", "flags", "status", "words"),
    [
        (["3 W", "4 W"], "", 2, "in 'W', not in replicas' worth; pass --capacity"),
        (["3 W", "4 W"], "--capacity 1GiB", 2, "in 'W'; give --capacity in that unit"),
        (["3 W", "4 W"], "--capacity 0W", 2, "an amount above 0"),
        (["3%", "4%"], "", 0, "pass --capacity 100%"),
    ],
)
def test_a_unit_is_never_silently_taken_for_replicas(simulate, cells, flags, status, words):
    found, _, errors = simulate(cells, *flags.split())
    assert (found, errors.count("\n"), words in errors) == (status, 1, True)


def test_a_trace_of_years_is_refused(command, tmp_path):
    (tmp_path / "long.csv").write_text("2020-01-01,1\n2024-01-01,1\n")
    assert "longer than 174 days" in command("simulate", "--trace", tmp_path / "long.csv")[2]


@pytest.mark.parametrize(
    "replicas",
    [
        {"nodes": {"pool": {"regex": r"a\.\d+|\x1b"}}},
        {"deployment": "123"},
        {"leaderworkerset": "a.b", "container": "c", "cluster": "d", "min_replicas": 0, "wake": "e"},
    ],
)
def test_promtool_accepts_the_rules_of_all_signals(command, tmp_path, replicas):
    keys = {"signal": ["memory", "cpu", "gpu_utilization", "gpu_memory", "vllm", "sglang", "tgi"], "baseline": None}
    keys |= {"queries": {"own": 'a{b="$#)"} # ('}, "capacity": dict.fromkeys(["vllm", "sglang", "tgi", "own"], 0.5)}
    assert command("render", "--out", tmp_path, **keys | replicas)[0] == 0
    done = subprocess.run([program("promtool"), "check", "rules", "--lint-fatal", tmp_path / "rules.yaml"])
    assert done.returncode == 0
    wrapped, plain = (yaml.safe_load((tmp_path / f"{name}.yaml").read_text()) for name in ("prometheus-rule", "rules"))
    assert wrapped["spec"] == plain


def test_keda_takes_no_data_for_an_error_and_names_stay_text(command):
    spec = yaml.safe_load(command("render", "--format", "keda", statefulset="123", name="no")[1])["spec"]
    assert spec["scaleTargetRef"] == {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "123"}
    assert spec["triggers"][0]["metadata"]["ignoreNullValues"] == "false"
    assert "fallback" not in spec


@pytest.mark.parametrize("length", [54, 55, 63])
def test_the_name_of_kedas_hpa_fits_in_a_label(command, length):
    spec = yaml.safe_load(command("render", "--format", "keda", deployment="a", name="n" * length)[1])["spec"]
    own = spec["advanced"]["horizontalPodAutoscalerConfig"].get("name")
    assert len(own or f"keda-hpa-{'n' * length}") <= 63
    assert (own is None) == (length == 54)  # an HPA that is installed already keeps its name


@pytest.mark.parametrize(
    ("keys", "flags", "service_s"),
    [
        (VLLM, "", 5),
        (VLLM | {"queries": {"own": "a"}, "capacity": {"vllm": 1, "own": 8}}, "--signal own --service-time 500ms", 0.5),
    ],
)
def test_requests_queue_and_keda_joins_the_peers(command, trace, keys, flags, service_s):
    report = json.loads(command("simulate", "--trace", trace[0], "--json", *flags.split(), **keys)[1])
    assert list(report) == ["rigvitals", "threshold", "guarded", "hpa", "keda"]
    keda = report["keda"]
    assert (keda["service_time_seconds"], keda["equal_cost"]) == (service_s, True)
    assert 0 < keda["mean_wait_seconds"] < keda["p95_wait_seconds"] < keda["longest_wait_seconds"]


def test_rendered_rules_hold_nothing_that_a_terminal_would_act_on(command):
    output = command("render", nodes={"pool": "\x1b[2J\x9b\u202e"})[1]
    assert output.replace("\n", "").isprintable()


def test_the_examples_are_what_their_policies_render():
    assert [name for name, text in files().items() if (ROOT / name).read_text() != text] == [], "run `make generate`"
