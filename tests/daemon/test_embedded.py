import subprocess
import sys

import psutil
import pytest
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

import rigvitals
from tests.support.driver import hopper
from tests.support.scrapes import Scrape, eventually


def test_our_collectors_join_a_programs_own_registry(driver):
    driver.install(hopper())
    registry = CollectorRegistry(auto_describe=True)
    ProcessCollector(registry=registry)
    Gauge("mine", "The program's own.", registry=registry).set(1)
    collector = rigvitals.PrometheusCollector(interval="1s")
    try:
        registry.register(collector)
        scrape = eventually(lambda: (s := Scrape(generate_latest(registry).decode())).get("gpu_up") and s)
        worker = psutil.Process().children()[-1]
    finally:
        collector.close()
    assert (scrape.get("mine"), scrape.get("gpu_power_watts")) == (1, 300)
    assert {"node_cpu_seconds_total", "node_vmstat_pgfault", "gpu_energy_joules_total"} <= scrape.names
    assert b"gpu_up" not in generate_latest(registry)
    assert not worker.is_running()


def test_collectors_can_be_chosen_and_a_wrong_setting_is_named():
    collector = rigvitals.PrometheusCollector(["loadavg"])
    names = {family.name for family in collector.collect() if family.name.startswith("node_")}
    collector.close()
    status = {"node_scrape_collector_success", "node_scrape_collector_duration_seconds"}
    assert names == {"node_load1", "node_load5", "node_load15"} | status
    with pytest.raises(ValueError, match="did you mean 'interval'"):
        rigvitals.PrometheusCollector(intervall="1s")


def test_importing_the_package_loads_and_starts_nothing():
    code = "import sys; before = set(sys.modules); import rigvitals; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["rigvitals"]


@pytest.mark.parametrize("several", [",".join, list, tuple, set])
def test_a_list_of_names_works_as_the_string_does(several):
    collector = rigvitals.PrometheusCollector(disable=several(["gpu", "cpu"]), enable=several(["processes"]))
    ups = next(family for family in collector.collect() if family.name == "rigvitals_collector_up")
    collector.close()
    names = {sample.labels["collector"] for sample in ups.samples}
    assert names & {"gpu", "cpu", "process", "processes", "meminfo"} == {"processes", "meminfo"}
