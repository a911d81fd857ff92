"""The real ipmitool on a simulated BMC, and the words of other vendors as text."""

import subprocess

import pytest

from rigvitals.collectors.health.ipmi import BmcReading
from rigvitals.failures import Cause, Failure
from rigvitals.system.ipmi import parse_sensors
from tests.support.hardware import Hardware
from tests.support.needs import program, shared_data
from tests.support.programs import free_port


@pytest.fixture
def bmc(tmp_path):
    data, port = shared_data("ipmi"), free_port()
    (tmp_path / "lan.conf").write_text((data / "lan.conf").read_text().replace("9623", str(port)))
    command = [program("ipmi_sim"), "-c", tmp_path / "lan.conf", "-f", data / "sensors.emu", "-s", tmp_path]
    program("ipmitool")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as simulator:
        simulator.options = f"-I lanplus -C 3 -H 127.0.0.1 -p {port} -U sim -P sim"
        yield simulator
        simulator.kill()


def problems(scrape):
    return {
        s.labels["device"]: (s.labels["reason"], s.labels["action"]) for s in scrape.select("rigvitals_node_problem")
    }


def test_fans_and_supplies_follow_the_bmc_and_a_silent_one_delays_and_cures_nothing(bmc, serve, tmp_path):
    def after(*commands, expected):
        print(
            *(f"sensor_set_{c.replace(' ', ' 0x20 0 ', 1)} 0" for c in commands), sep="\n", file=bmc.stdin, flush=True
        )
        return daemon.until(lambda scrape: problems(scrape) == expected)

    (tmp_path / "config.yaml").write_text("collectors: {ipmi: {interval: 300ms, timeout: 4s}}")
    flags = [f"--config={tmp_path}/config.yaml", "--interval=200ms", "--enable=ipmi", "--disable=gpu"]
    daemon = serve(*flags, f"--ipmi-options={bmc.options}", f"--sysfs={Hardware(tmp_path).sys}")
    failed = {"FAN2": ("fan_failed", "repair"), "PSU2 Status": ("power_supply_failed", "repair")}
    assert after(expected=failed).get("rigvitals_node_healthy") == 0
    slow = after("value 0x32 15", "bit 0x42 1 0", expected={"FAN2": ("fan_speed_abnormal", "watch")})
    assert slow.get("rigvitals_node_healthy") == 1
    after("value 0x32 84", expected={})
    pulled = {"PSU1 Status": ("power_supply_missing", "repair"), "PSU2 Status": ("power_supply_input_lost", "repair")}
    after("bit 0x42 3 1", "bit 0x41 0 0", expected=pulled)
    bmc.kill()
    with daemon.scraped_throughout():
        scrape = daemon.until(lambda scrape: scrape.get("rigvitals_collector_up", collector="ipmi") == 0)
    assert (problems(scrape), scrape.get("rigvitals_collector_up", collector="health")) == (pulled, 1)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("ok | 7.1 | Fully Redundant", "ok | 7.1 | Redundancy Lost", "redundancy_lost repair"),
        ("ok | 7.1 | Fully Redundant", "ok | 7.1 | Non-Redundant: Sufficient from Redundant", "redundancy_lost repair"),
        ("ok | 7.1 | Non-Redundant: Sufficient from Redundant",) * 2 + (None,),
        ("ok | 29.3 | 7000 RPM", "ns | 29.3 | No Reading", "fan_missing repair"),
        ("ns | 29.3 | No Reading",) * 2 + (None,),
        ("ok | 29.3 | ",) * 2 + (None,),
        ("ok | 29.3 | 7000 RPM", "ucr | 29.3 | 25000 RPM", "fan_speed_abnormal watch"),
        ("ok | 29.3 | Predictive Failure Deasserted",) * 2 + (None,),
    ],
)
def test_an_empty_bay_or_a_missing_spare_is_a_fault_only_if_it_was_there(node, before, after, expected):
    for row in (before, after):
        node.bmc = BmcReading(parse_sensors(f"FAN1 | 31h | ok | 29.1 | 8400 RPM\nFan X | 33h | {row}\n"), None)
        found = node.problems(1)
    assert found == ({f"fan Fan X {expected}"} if expected else set())


def test_there_is_no_verdict_before_the_bmc_has_answered_or_failed(node):
    node.bmc = BmcReading(None, None)
    assert (node.problems(1), node.healthy) == (set(), None)


@pytest.mark.parametrize(("state", "healthy"), [("Presence detected", 1), ("Failure detected", None)])
def test_a_bmc_that_is_silent_after_a_restart_has_cured_nothing(node, state, healthy):
    node.bmc = BmcReading(parse_sensors(f"PSU1 | 41h | ok | 10.1 | {state}"), None)
    node.problems(1)
    node.bmc = BmcReading(None, Failure(Cause.IPMI))
    assert (node.start(), node.healthy) == (set(), healthy)
