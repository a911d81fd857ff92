"""`rigvitals usage --by` as a user runs it."""

import csv
import json
import os
import pty
import signal
import subprocess
import time
from contextlib import closing, suppress

import pytest

from rigvitals.cli import main
from tests.support.cluster import GIB, Kubelet, Node, pod_resources
from tests.support.driver import hopper, mig_device, uuid
from tests.support.pages import assert_usable_in_every_look
from tests.support.programs import RIGVITALS, Prometheus, Server, free_port, rigvitals
from tests.support.scrapes import eventually
from tests.ui.conftest import browser, visit  # noqa: F401
from tests.usage.history import prometheus_with
from tests.usage.schedule import T0, Job, Target, scraped

H = 3600
ODD = '=1+1<img src=x onerror=alert(1)>\u202e"'
JOBS = [
    Job("busy/train", -H, 3 * H, (("a", 0), ("a", 1)), busy=0.9, watts=500, cores=10, kills=(H,)),
    Job("idle/notebook", -H, H, (("b", 0),), busy=0, watts=0, cores=1),
    Job("7", H, 1.5 * H, (("b", 1),), busy=0.5, watts=100, cores=2, user="(unowned)"),
    Job("8", 1.5 * H, 3 * H, (("b", 1),), busy=0.5, watts=100, cores=2, user=ODD),
]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    targets = [Target("a", -615, 3 * H), Target("b", -615, 3 * H, model="NVIDIA A100-SXM4-80GB")]
    series = [one for target in targets for one in scraped(target, JOBS)]
    with prometheus_with(tmp_path_factory.mktemp("past"), series) as url:
        yield ["usage", "--prometheus", url, "--from", str(T0), "--to", str(T0 + 2 * H)]


@pytest.fixture
def usage(flags, capsys):
    def usage(*more, status=0):
        assert main([*flags, *map(str, more)]) == status
        return capsys.readouterr()

    return usage


def test_the_table_has_the_largest_waste_first(usage):
    out, err = usage("--price-gpu-hour", "2")
    assert [" ".join(line.split()) for line in out.splitlines()[:8]] == [
        "From 2023-11-15 00:00:00 UTC to 2023-11-15 02:00:00 UTC, the largest waste first.",
        "",
        "namespace GPU-hours busy idle kWh CPU-hours OOM kills cost idle cost coverage",
        "idle 1.00 0.00 1.00 0.00 1.00 0 2.00 2.00 100 %",
        "(no namespace) 1.00 0.50 0.50 0.10 2.00 0 2.00 1.00 100 %",
        "busy 4.00 3.60 0.40 2.00 20.00 1 8.00 0.80 100 %",
        "(unowned) 2.00 0.00 2.00 0.48 - - 4.00 4.00 100 %",
        "(total) 8.00 4.10 3.90 2.58 23.00 1 16.00 7.80 100 %",
    ]
    assert err == ""


@pytest.mark.parametrize("label", ["model", "gpu_model", "GPU-model"])
def test_json_is_a_list_with_the_label_as_it_was_spelt(usage, label):
    rows = json.loads(usage("--by", label, "--json").out)
    assert [(row[label], row["unowned"], row["gpu_hours"]) for row in rows] == [
        ("NVIDIA A100-SXM4-80GB", False, 2),
        ("NVIDIA H100 80GB HBM3", False, 4),
        (None, True, 2),
    ]


def test_cost_adds_gpus_by_model_energy_and_cpu(usage):
    prices = "--price-gpu-hour h100=4 --price-gpu-hour 1 --price-kwh 0.5 --price-cpu-hour 0.1"
    rows = json.loads(usage("--json", *prices.split()).out)
    costs = {"idle": 1 + 0.1, "": 1 + 0.05 + 0.2, "busy": 16 + 1 + 2, None: 2 + 0.24}
    assert {row["namespace"]: row["cost"] for row in rows} == pytest.approx(costs, rel=0.005)


def test_a_model_with_no_price_has_no_cost_and_a10_is_not_a100(usage):
    out, err = usage("--json", "--price-gpu-hour", "H100=4", "--price-gpu-hour", "A10=1")
    assert [row["cost"] for row in json.loads(out)] == [None, None, 16, None]
    assert "no price fits NVIDIA A100-SXM4-80GB" in err
    assert "the price for 'a10' applies to no GPU" in err


def test_no_name_passes_for_the_unowned_row_or_acts_on_a_terminal_or_a_spreadsheet(usage):
    table = usage("--by", "user").out
    assert (table.count("\n(unowned)  "), table.count('\n"(unowned)"'), "\u202e" in table) == (1, 1, False)
    rows = list(csv.DictReader(usage("--by", "user", "--csv").out.splitlines()))
    found = {(row["user"][:9], row["unowned"]) for row in rows}
    assert found == {("", "false"), ("(unowned)", "false"), ("'=1+1<img", "false"), ("", "true")}


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ("--by namspace", 2, "did you mean 'namespace'?"),
        ("--from 2005-01-01", 2, "longer than 5 years"),
        ("--price-kwh $3", 2, "--price-kwh '$3' is not a price"),
        ("--price-gpu-hour H100=nan", 2, "is not a price"),
        ("--price-gpu-hour 1 --price-gpu-hour 2", 2, "two prices"),
        ("--workload 7 --price-kwh 1", 2, "use --by workload"),
        ("--cluster none --json", 1, "no series of GPUs or workloads with the label cluster='none'"),
    ],
)
def test_an_error_is_one_line_and_no_table(flags, more, status, words):
    done = rigvitals(*flags, *more.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_a_terminal_sees_a_progress_bar_that_is_wiped(flags):
    reader, terminal = pty.openpty()
    done = subprocess.run([*RIGVITALS, *flags, "--json"], stdout=subprocess.PIPE, stderr=terminal, timeout=60)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            shown += part
    assert b"[###############---------------] 50 %" in shown
    assert shown.endswith(b"100 %\r\x1b[K")
    assert len(json.loads(done.stdout)) == 4


def test_the_page_shows_the_table_the_warnings_and_the_plots(usage, visit, tmp_path):  # noqa: F811
    usage("--by", "user", "--from", T0 - 2 * H, "--html", tmp_path / "usage.html")
    page = visit((tmp_path / "usage.html").as_uri())
    assert "<img src=x" in page.locator("table").first.inner_text()
    assert "no data for the first" in page.locator(".notice").inner_text()
    assert page.locator("figure canvas").count() == 2
    plot = json.loads(page.locator("figure script").first.text_content())
    at = plot["times_s"].index(T0)
    assert {line["name"]: line["values"][at] for line in plot["lines"]} == {"busy": 1.8, "held": 3, "in the fleet": 4}
    assert [line["values"][0] for line in plot["lines"]] == [None] * 3
    assert_usable_in_every_look(page)


def test_a_real_daemon_that_restarts_under_another_address(driver, tmp_path):
    node = Node(tmp_path / "node")
    for name, pids in {"a": [10], "b": [20], "sliced": [30], "idle": []}.items():
        node.pod(name, pids=pids, kills=2, user_s=5000)
    shared = {"compute.0": f"10 {GIB}", "compute.1": f"20 {GIB}", "busy.0": "10 60", "busy.1": "20 20"}
    split = mig_device(0, 1, "3g.40gb", 40_000, 5) | mig_device(1, 2, "1g.10gb", 10_000, 5)
    split |= {"mig": 1, "utilization": None, "mig0.compute.0": f"30 {GIB} 1"}
    driver.install(hopper(0, **shared), hopper(1, **split))
    ports = {"old": free_port(), "new": free_port()}
    with closing(Kubelet()) as kubelet, Prometheus(tmp_path, ports, "250ms") as prometheus:
        kubelet.reply = pod_resources({"a": [f"{uuid(0)}::0"], "b": [f"{uuid(0)}::1"], "idle": [split["mig1.uuid"]]})

        def daemon(job):
            flags = ["--interval", "200ms", *node.flags(), "--pod-resources-socket", kubelet.socket]
            command = [*RIGVITALS, "serve", "--listen", f"127.0.0.1:{ports[job]}", *flags]
            return Server(command, tmp_path / f"{job}.log", ports[job])

        def scraped_for(job, seconds):
            eventually(lambda: prometheus.query(f'workload_gpu_mig_info{{job="{job}",pod="idle"}}'))
            time.sleep(seconds)
            return time.time() - 1

        with daemon("old"):
            start = scraped_for("old", 2)
            time.sleep(2)
        # A daemon's first round can list no holder yet. A scrape of that would give half of the gap to nobody.
        with daemon("new") as new:
            try:
                prometheus.process.send_signal(signal.SIGSTOP)
                new.wait_for("/readyz").until(lambda scrape: scrape.select("workload_gpu_mig_info", pod="idle"))
            finally:
                prometheus.process.send_signal(signal.SIGCONT)
            scraped_for("new", 1)
            node.pod("a", pids=[10], kills=3, user_s=5036)
            end = scraped_for("new", 3)
            url = f"http://127.0.0.1:{prometheus.port}"
            done = rigvitals("usage", "--prometheus", url, "--from", start, "--to", end, "--by", "workload", "--json")
    rows = {row["workload"] and row["workload"].split("/")[1]: row for row in json.loads(done.stdout)}
    gpus = {name: 3600 * (row["gpu_hours"] + row["missing_gpu_hours"]) / (end - start) for name, row in rows.items()}
    assert gpus == pytest.approx({"a": 0.5, "b": 0.5, "sliced": 3 / 7, "idle": 1 / 7, None: 3 / 7}, rel=0.02)
    assert 0.2 < rows["a"]["coverage"] < 1
    assert rows["a"]["gpu_busy_hours"] / rows["a"]["gpu_hours"] == pytest.approx(0.8, rel=0.15)
    assert rows["a"]["gpu_energy_joules"] == pytest.approx(3 * rows["b"]["gpu_energy_joules"], rel=0.05)
    assert sum(row["gpu_energy_joules"] for row in rows.values()) == pytest.approx(600 * (end - start), rel=0.1)
    assert [(rows[name]["cpu_hours"], rows[name]["oom_kills"]) for name in "ab"] == [(0.01, 1), (0, 0)]
