"""The collectors inside the unit's filters, as a real systemd applies them."""

import json
import re
import sys

import pytest

from tests.support.needs import ROOT
from tests.support.systemd import running_systemd

UNIT = (ROOT / "deploy/systemd/rigvitals.service").read_text()
# What a user's manager can apply too.
FILTERS = re.findall(r"(?m)^(?:SystemCall|Restrict|LockPersonality|NoNewPrivileges|ProtectClock).*", UNIT)
ONE_ROUND = """
import json, sys
from rigvitals.collectors import run_once
from rigvitals.daemon.config import load_config
from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.daemon.optional_collectors import OPTIONAL_COLLECTORS
from rigvitals.daemon.registry import Registry

plans = Registry().plans(load_config(None, {}, {"enable": ",".join(OPTIONAL_COLLECTORS)}))
results = {p.name: run_once(p.collector) for p in plans if p.name in HOST_COLLECTORS | OPTIONAL_COLLECTORS}
with open(sys.argv[1], "w") as file:
    json.dump({name: [bool(r.samples), [f.cause.name for f in r.failures]] for name, r in results.items()}, file)
"""


@pytest.fixture
def one_round(tmp_path):
    (tmp_path / "round.py").write_text(ONE_ROUND)

    def run(filters):
        service = f"[Service]\nType=oneshot\nExecStart={sys.executable} {tmp_path}/round.py %t/found\n"
        service += "Environment=DBUS_SYSTEM_BUS_ADDRESS=unix:path=%t/../run/dbus/system_bus_socket\n"
        service += f"Environment=PYTHONPATH={ROOT}/exporter\n"
        with running_systemd({"round.service": service + "\n".join(filters)}) as systemd:
            systemd.ctl("start", "round.service")
            return json.loads((systemd.root / "runtime/found").read_text())

    return run


def test_the_units_filters_cost_no_host_collector(one_round):
    free = one_round([])
    assert free["timex"] == free["systemd"] == [True, []]
    assert one_round(FILTERS) == free


def test_stricter_filters_cost_only_timex_and_tcpstat(one_round):
    free, strict = one_round([]), one_round([re.sub(r" (AF_NETLINK|\w*adjtimex?)", "", line) for line in FILTERS])
    assert {name for name in free if strict[name] != free[name]} == {"timex", "tcpstat"}
