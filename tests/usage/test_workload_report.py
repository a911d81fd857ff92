"""The report on runs whose truth is known, from a real Prometheus."""

import json
import random
import re
import time
from dataclasses import replace
from functools import cache

import pytest
import yaml

from rigvitals.cli import main
from rigvitals.errors import InputError
from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus
from rigvitals.usage.workload.advice import advised
from rigvitals.usage.workload.build import build_report
from rigvitals.usage.workload.search import find_run
from tests.support.pages import assert_usable_in_every_look
from tests.ui.conftest import browser, visit  # noqa: F401
from tests.usage.history import prometheus_with
from tests.usage.workload_scenarios import GIB, HOUR, NODE_BYTES, NODE_CPUS, WATTS, Card, Container, Scenario, series_of

approx = pytest.approx
NOW = int(time.time()) // 600 * 600
T, MONTH = NOW - 20 * HOUR, Period(NOW - 30 * 24 * HOUR, NOW)
ODD = 'ml/<b>"a".+\\ü'


def job(name, *containers, node=None, start_s=T, length_s=HOUR, **others):
    return Scenario(name, node or f"n-{name}", start_s, length_s, list(containers), **others)


def leak(age_s):
    return 2 * GIB + age_s * 6 * GIB / HOUR + random.Random(age_s).uniform(0, 2**25)


def trainer(**others):
    return Container(**{"cores": 2.0, "cpu_limit": 16, "cards": [Card(0), Card(1, 0, None)]} | others)


def on_three_cards(name, *lacks, sampled=None):
    """Only the cards' own readings tell how busy they were."""
    cards = [Card(index, busy, None, sampled=sampled) for index, busy in enumerate((0.9, 0.03, 0))]
    return job(name, trainer(cards=cards), length_s=900, lacks=lacks)


SIDECAR = dict(name="proxy", cores=0.05, cpu_limit=1, throttled=0, memory=100 * 2**20, limit=GIB)
ALL_BUT_ENERGY = tuple(
    f"workload_{name}" for name in ("info", "oom", "bottle", "cpu", "mem", "gpu_a", "gpu_m", "gpu_u")
)
TWICE = ({}, {"instance": "10.0.0.1:9484", "job": "second"})
SCENARIOS = [
    job("wide", trainer(), node="a", bound=lambda age_s: "io" if age_s < 360 else "compute", array_id="7_3"),
    job("wide", trainer(memory=9 * GIB), node="b", bound=lambda age_s: "io" if age_s < 360 else "compute"),
    job("twice", trainer(), scrapers=TWICE),
    job("restart", trainer(), down=(1500, 1560)),
    job("outage", trainer(), down=(1200, 2400)),
    job("lost", trainer(), down=(1800, 9999)),
    job("unscraped", trainer(), until_s=T + 1800),
    job("bare", trainer(), lacks=("node_", "workload_info", "workload_bottleneck", "workload_oom", "workload_gpu_en")),
    job("cpu-only", trainer(), lacks=("workload_memory", "workload_gpu", "gpu_", "workload_info", "workload_cpu_l")),
    job("no-linger", trainer(), lacks=("workload_info", "workload_cpu_s")),
    job("running", trainer(), start_s=NOW - HOUR, length_s=2 * HOUR, until_s=NOW),
    job("doomed", trainer(memory=leak, forecast=1200), start_s=NOW - HOUR, length_s=2 * HOUR, until_s=NOW),
    job("short", trainer(), length_s=240),
    job("blink", trainer(), length_s=30),
    job("leak", trainer(memory=leak, limit=8 * GIB), kills_s=(HOUR,)),
    job("slow-leak", trainer(memory=leak)),
    job("warm-up", trainer(memory=lambda age_s: leak(min(age_s, 1200)))),
    job("sawtooth", trainer(memory=lambda age_s: leak(age_s % 900), limit=3.75 * GIB)),
    job("killed", trainer(memory=6 * GIB, kernel_peak=8 * GIB, limit=8 * GIB), kills_s=(HOUR,)),
    job("crowded", trainer(room=GIB), kills_s=(HOUR,)),
    job("unlimited", trainer(limit=NODE_BYTES, cpu_limit=NODE_CPUS)),
    job("cache", trainer(kernel_peak=64 * GIB)),
    job("active-cache", trainer(active_cache=59 * GIB)),
    job("serial", trainer(cores=1, cards=[Card(0, 0.2)]), bound="cpu"),
    job("bursts", trainer(cores=lambda age_s: 15 if age_s < 600 else 1, limit=6 * GIB, cards=[Card()])),
    job("shared", trainer(cards=[Card(0, 0.1, others=0.8), Card(1, None, others=0.8), Card(2, 0, None, others=0.8)])),
    job("many", trainer(cards=[Card(index, index / 10) for index in range(9)]), length_s=600),
    job("mig", trainer(cards=[Card(0, None, mig=True)])),
    job("stored", trainer(cards=[Card(0), Card(1, 0), Card(2, lambda age_s: float(age_s < 20), 2**29)])),
    on_three_cards("counter", "gpu_graphics_active_ratio", sampled=0),
    on_three_cards("profiled", "gpu_busy", sampled=0),
    on_three_cards("sampled", "gpu_busy", "gpu_graphics_active_ratio"),
    job("energy-only", trainer(), length_s=900, lacks=ALL_BUT_ENERGY),
    job("reused", trainer(cores=8, memory=40 * GIB)),
    job("reused", trainer(), start_s=T + 5 * HOUR, length_s=HOUR // 2),
    job("ml/train", trainer(name="main", throttled=0), Container(**SIDECAR), node="k1"),
    job("ml/throttled", trainer(name="main", cores=0.5, cpu_limit=2, throttled=0.4, cards=[]), node="k2"),
    job("ml/free", trainer(name="main", limit=NODE_BYTES - 30 * GIB, cpu_limit=60, cards=[]), node="k3"),
    job(
        "ml/crash",
        trainer(name="main", memory=leak, limit=4 * GIB, restarts_s=(1200, 2400)),
        Container(**SIDECAR, kernel_peak=GIB),
        node="k4",
        kills_s=(1200, 2400),
    ),
    job("ml/db-0", trainer(name="db", memory=50 * GIB), node="k5", uid="first"),
    job("ml/db-0", trainer(name="db"), node="k6", start_s=T + HOUR + 30, length_s=HOUR // 2, uid="second"),
    job("ml/web", trainer(name="web", cards=[]), length_s=120, cluster="east"),
    job("ml/web", trainer(name="web", cards=[]), length_s=240, cluster="west"),
    job("dev/web", trainer(name="web", cards=[]), length_s=120, cluster="west"),
    job(ODD, trainer(name="<i>", throttled=0), node="<script>alert(1)</script>"),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus_with(tmp_path_factory.mktemp("past"), series_of(SCENARIOS)) as url:
        yield url


@pytest.fixture(scope="module")
def report(url):
    client = Prometheus(url)

    @cache
    def report(name, cluster=None, period=MONTH):
        return build_report(client, find_run(client, period, name, cluster), period, lambda _: None).report

    return report


def said(report):
    return " ".join([*report.advice, *report.notes])


def pasted(report, flag):
    return next(iter(re.findall(rf"--{flag}=(\w+)", "\n".join(report.lines_to_paste))), None)


def test_a_job_across_nodes_has_its_totals_its_nodes_its_gpus_and_its_verdicts(report):
    wide = report("wide")
    assert (wide.state, wide.user, wide.account, wide.nodes, wide.oom_kills) == (
        "finished",
        "ada",
        "physics",
        ["a", "b"],
        0,
    )
    assert (wide.start_s, wide.end_s, wide.duration_s, wide.coverage) == (T + 15, T + HOUR - 15, HOUR, 1)
    totals = (wide.gpu_hours, wide.gpu_busy_hours, wide.gpu_energy_joules, wide.cpu_hours)
    assert totals == approx((4, 1.8, 2 * WATTS * HOUR, 4), rel=0.01)
    assert wide.bottleneck_shares == approx({"compute": 0.9, "io": 0.1}, abs=0.005)
    assert [(p.node, p.memory_peak_bytes / GIB, p.memory_pattern) for p in wide.parts] == [
        ("a", 4, "steady"),
        ("b", 9, "steady"),
    ]
    assert [(p.cpu_limit_cores, p.cpu_mean_cores) for p in wide.parts] == [(16, approx(2, rel=0.01))] * 2
    assert [(g.busy_ratio, g.memory_peak_bytes) for g in wide.gpus] == [(approx(0.9), 20 * GIB), (0, None)] * 2
    assert [pasted(wide, flag) for flag in ("cpus-per-task", "mem", "gpus-per-node")] == ["3", "11G", "1"]
    assert wide.notes == []


def test_its_totals_are_those_of_its_row_in_the_table(url, report, capsys):
    flags = ["usage", "--prometheus", url, "--from", str(T - HOUR), "--to", str(T + 2 * HOUR), "--json"]
    assert main([*flags, "--by", "workload"]) == 0
    rows = {row["workload"]: row for row in json.loads(capsys.readouterr().out)}
    for name in ("wide", "outage", "shared", "ml/crash"):
        for key in ("gpu_hours", "gpu_busy_hours", "gpu_energy_joules", "cpu_hours", "oom_kills"):
            assert getattr(report(name), key) == approx(rows[name][key], rel=0.002), (name, key)


@pytest.mark.parametrize(("name", "seen"), [("twice", 1), ("restart", 59 / 60), ("outage", 2 / 3)])
def test_a_second_scraper_or_a_restart_of_the_daemon_leaves_one_run_counted_once(report, name, seen):
    found = report(name)
    assert (len(found.parts), len(found.gpus), found.duration_s) == (1, 2, approx(HOUR, rel=0.01))
    assert (found.coverage, found.gpu_hours, found.gpu_energy_joules) == approx(
        (seen, 2 * seen, WATTS * HOUR * seen), rel=0.02
    )
    assert (found.cpu_hours, found.parts[0].cpu_mean_cores, found.gpus[0].busy_ratio) == approx((2, 2, 0.9), rel=0.01)
    assert pasted(found, "mem") == (None if name == "outage" else "5G")


@pytest.mark.parametrize(
    ("name", "state", "why"),
    [
        ("running", "running", "still running"),
        ("short", "finished", "only 4.0 min"),
        ("blink", "finished", "only 30 s"),
        ("outage", "finished", "only 6[67] % of its time has data"),
        ("unscraped", "unknown", "its end was not seen"),
        ("lost", "unknown", "its end was not seen"),
    ],
)
def test_a_run_that_was_not_seen_whole_is_not_told_to_ask_for_less(report, name, state, why):
    assert (report(name).state, report(name).lines_to_paste) == (state, [])
    assert re.search(why, said(report(name)))


def test_a_job_whose_series_just_stop_has_finished_if_its_node_is_still_scraped(report):
    assert (report("no-linger").state, pasted(report("no-linger"), "mem")) == ("finished", "5G")


def test_a_pod_that_runs_for_days_is_a_service_and_gets_advice_on_its_use_so_far(report):
    hour = replace(report("running"), kind="pod", start_was_seen=False)
    assert advised(hour).next_time == []
    assert [request.memory_bytes for request in advised(replace(hour, duration_s=48 * HOUR)).next_time] == [5 * GIB]


def test_a_period_that_cuts_off_the_start_gives_that_part_and_says_so(report):
    found = report("wide", period=Period(T + HOUR / 2, NOW))
    assert (found.start_was_seen, found.lines_to_paste) == (False, [])
    assert (found.cpu_hours, found.gpu_hours) == approx((2, 2), rel=0.01)


def test_what_prometheus_lacks_is_unknown_and_named(report):
    bare, cpu_only = report("bare"), report("cpu-only")
    assert (bare.oom_kills, bare.gpu_energy_joules, bare.bottleneck, bare.user) == (None,) * 4
    assert (bare.parts[0].memory_limit_is_requested, bare.gpu_hours) == (None, approx(2, rel=0.01))
    assert "lacks its workload_oom_kills_total, workload_gpu_energy_joules_total, workload_bottleneck" in said(bare)
    assert "#SBATCH --mem=5G  # only if it was not killed for memory" in bare.lines_to_paste
    assert (cpu_only.gpu_hours, cpu_only.parts[0].memory_peak_bytes, cpu_only.lines_to_paste) == (None, None, [])
    assert cpu_only.cpu_hours == approx(2, rel=0.01)


@pytest.mark.parametrize(
    ("name", "pattern", "memory", "words"),
    [
        ("leak", "leak", None, r"like a leak, by (6\.[01]|5\.9) GiB an hour, until it was killed"),
        ("slow-leak", "leak", None, "like a leak"),
        ("doomed", "leak", None, "runs out in about 20 min"),
        ("warm-up", "steady", "5G", "would do"),
        ("sawtooth", "sawtooth", "5G", "top of a cycle"),
        ("killed", "steady", "16G", "unknown, and above that"),
        ("crowded", "steady", None, "below its own limit"),
        ("cache", "steady", "5G", "includes page cache"),
        ("active-cache", "steady", None, "^(?!.*(killed|of memory))"),
    ],
)
def test_advice_on_memory(report, name, pattern, memory, words):
    found = report(name)
    assert (found.parts[0].memory_pattern, pasted(found, "mem")) == (pattern, memory)
    assert re.search(words, said(found))


def test_a_killed_job_is_not_told_to_ask_for_fewer_cpus_or_gpus(report):
    assert (report("killed").oom_kills, report("killed").lines_to_paste) == (1, ["#SBATCH --mem=16G"])


def test_the_nodes_size_is_not_a_request(report):
    flags = [
        (p.cpu_limit_is_requested, p.memory_limit_is_requested)
        for n in ("unlimited", "ml/free", "train", "cache")
        for p in report(n).parts[:1]
    ]
    assert flags == [(False, False), (None, False), (True, True), (True, True)]
    assert "of its limit" not in said(report("unlimited"))


def test_a_serial_job_gets_the_line_for_fewer_cpus(report):
    assert (pasted(report("serial"), "cpus-per-task"), "more workers" in said(report("serial"))) == ("2", True)


@pytest.mark.parametrize("name", ["counter", "profiled", "sampled"])
def test_the_best_reading_of_a_cards_activity_gives_both_its_row_and_the_total(report, name):
    found = report(name)
    assert [gpu.busy_ratio for gpu in found.gpus] == approx([0.9, 0.03, 0], abs=0.005)
    assert found.gpu_busy_hours == approx(0.93 / 4, rel=0.02)
    assert re.search(
        rf"did not use 1 of its 3 GPUs: GPU 2 of n-{name}\. .* GPU 1 of n-{name} only 3 % busy", said(found)
    )
    assert "no reading" not in said(found)


def test_a_job_of_which_only_the_energy_is_kept_has_that_total(report):
    found = report("energy-only")
    assert (found.gpu_energy_joules, found.gpu_hours) == (approx(WATTS * 900, rel=0.01), None)
    assert "workload_gpu_allocated" in said(found)


def test_a_job_that_needs_its_cpus_for_one_phase_and_fits_its_memory_is_left_alone(report):
    assert report("bursts").lines_to_paste == []


def test_a_shared_cards_load_is_not_the_jobs_own(report):
    shared, mig = report("shared"), report("mig")
    assert [(gpu.shared, gpu.busy_ratio) for gpu in shared.gpus] == [(True, approx(0.1)), (True, None), (True, 0)]
    assert (shared.gpu_hours, pasted(shared, "gpus-per-node")) == (approx(1.5, rel=0.01), None)
    assert [(gpu.mig, gpu.busy_ratio, gpu.memory_total_bytes) for gpu in mig.gpus] == [(True, None, None)]
    assert "did not use" not in said(mig)


def test_a_gpu_that_holds_data_or_worked_once_is_not_given_up(report):
    assert pasted(report("stored"), "gpus-per-node") is None
    assert "kept up to 20.0 GiB on GPU 1 of n-stored, but" in said(report("stored"))


def resources(report):
    _, *pieces = re.split(r"# container (.*)\n", "\n".join(report.lines_to_paste))
    return {name: yaml.safe_load(text)["resources"] for name, text in zip(pieces[::2], pieces[1::2], strict=True)}


def test_a_pod_gets_resources_by_container(report):
    main = {"memory": "5Gi", "nvidia.com/gpu": 1}
    assert resources(report("train")) == {
        "main": {"requests": {"cpu": 3} | main, "limits": main},
        "proxy": {"requests": {"cpu": 0.1, "memory": "128Mi"}, "limits": {"memory": "128Mi"}},
    }


def test_a_throttled_container_gets_more_though_its_mean_is_low(report):
    assert report("throttled").parts[0].cpu_throttled_ratio == approx(0.4)
    assert [amounts["cpu"] for amounts in resources(report("throttled"))["main"].values()] == [4, 4]


def test_a_kill_is_laid_to_the_container_that_restarted_and_not_to_one_full_of_cache(report):
    crash = report("ml/crash")
    parts = [(part.container, part.restarts, part.killed, part.memory_pattern) for part in crash.parts]
    assert parts == [("main", 2, True, "leak"), ("proxy", 0, False, "steady")]
    assert (crash.oom_kills, crash.cpu_hours, crash.lines_to_paste) == (2, approx(2.05, rel=0.02), [])


@pytest.mark.parametrize(("name", "earlier_bytes", "earlier_hours"), [("reused", 40 * GIB, 8), ("db-0", 50 * GIB, 2)])
def test_of_a_reused_name_the_last_run_is_taken_and_the_note_leads_to_the_one_before(
    report, url, capsys, name, earlier_bytes, earlier_hours
):
    last = report(name)
    assert [part.memory_kernel_peak_bytes for part in last.parts] == [4 * GIB]
    assert (last.duration_s, last.cpu_hours, last.gpu_hours) == approx((HOUR / 2, 1, 1), rel=0.01)
    flag = re.search(r"last of 2 runs.* give (--\w+) ([\w:-]+)", said(last)).groups()
    assert main(["usage", "--prometheus", url, "--workload", name, *flag, "--json"]) == 0
    earlier = json.loads(capsys.readouterr().out)
    assert (earlier["state"], earlier["parts"][0]["memory_peak_bytes"]) == ("finished", earlier_bytes)
    assert earlier["cpu_hours"] == approx(earlier_hours, rel=0.01)


@pytest.mark.parametrize(
    ("name", "cluster", "found"),
    [
        ("slurm/wide", None, ("wide", None)),
        ("7_3", None, ("wide", None)),
        ("energy-only", None, ("energy-only", None)),
        ("pod/ml/web", "west", ("ml/web", "west")),
        ("pod/web", "east", ("ml/web", "east")),
        (ODD.partition("/")[2], None, (ODD, None)),
    ],
)
def test_spellings_of_a_name(url, name, cluster, found):
    identity = find_run(Prometheus(url), MONTH, name, cluster).identity
    assert (identity.workload, identity.cluster or None) == found


@pytest.mark.parametrize(
    ("name", "cluster", "words"),
    [
        ("web", "west", "2 workloads; choose one: --workload pod/dev/web, --workload pod/ml/web$"),
        ("ml/web", None, "pod/ml/web --cluster east, --workload pod/ml/web --cluster west$"),
        ("wide", "east", r"no workload 'wide' with cluster='east' in Prometheus at http://127\S+ from 20.* UTC to 20"),
        *((name, None, "no workload") for name in (".*", "trai.", 'x"} or up{a="', "{window}", "pod/wide")),
        *((name, None, "not a name") for name in ("", "a\nb", "\udcff", "x" * 999)),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_ambiguous_or_unknown_name_is_refused(url, name, cluster, words):
    with pytest.raises(InputError, match=words):
        find_run(Prometheus(url), MONTH, name, cluster)


def test_the_text_has_the_figures_and_lines_that_can_be_pasted(url, capsys):
    assert main(["usage", "--prometheus", url, "--workload", "wide"]) == 0
    text = capsys.readouterr().out
    assert "4.00 GPU-hours, of which 1.80 busy; GPU energy 0.60 kWh; 4.00 CPU-hours" in text
    assert re.search(r"\n  b +64.0 GiB +9.0 GiB +14 % ", text)
    assert "\n#SBATCH --mem=11G\n" in text
    assert main(["usage", "--prometheus", url, "--workload", "wide", "--csv"]) == 2


def test_the_page_has_the_report_and_its_plots_and_names_stay_text(url, tmp_path, visit):  # noqa: F811
    assert main(["usage", "--prometheus", url, "--workload", ODD, "--html", str(tmp_path / "job.html")]) == 0
    page = visit((tmp_path / "job.html").as_uri())
    assert page.locator("h1").inner_text() == f"Pod {ODD}"
    assert page.locator("figcaption").all_inner_texts() == ["GPU busy", "GPU memory", "CPU", "Memory", "Verdict"]
    assert page.locator("canvas").count() == 5
    assert page.locator("pre").inner_text().startswith("# container <i>\nresources:\n  requests:\n")
    memory = json.loads(page.locator("figure script").nth(3).text_content())["lines"]
    assert {line["name"]: set(line["values"]) for line in memory} == {"<i>": {4}, "<i> limit": {64}}
    assert_usable_in_every_look(page)


def test_many_gpus_are_plotted_as_their_highest_mean_and_lowest(url, tmp_path):
    assert main(["usage", "--prometheus", url, "--workload", "many", "--html", str(tmp_path / "job.html")]) == 0
    busy = json.loads(re.search('application/json">(.*?)</script>', (tmp_path / "job.html").read_text())[1])
    assert {line["name"]: set(line["values"]) for line in busy["lines"]} == {
        "highest": {80},
        "mean": {40},
        "lowest": {0},
    }


@pytest.mark.slow
def test_a_long_run_is_read_within_a_low_limit_of_samples(tmp_path):
    long = job("long", trainer(memory=lambda age_s: leak(age_s / 20)), start_s=T - 24 * HOUR, length_s=40 * HOUR)
    with prometheus_with(tmp_path, series_of([long]), "--query.max-samples=1000") as url:
        found = build_report(
            Prometheus(url), find_run(Prometheus(url), MONTH, "long", None), MONTH, lambda _: None
        ).report
    assert (found.coverage, found.gpu_hours, found.cpu_hours) == approx((1, 80, 80), rel=0.002)
    assert found.parts[0].memory_growth_bytes_per_second == approx(0.3 * GIB / HOUR, rel=0.02)
