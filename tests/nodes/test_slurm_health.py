"""The shipped HealthCheckProgram under a real Slurm."""

import pytest

from tests.nodes.vm import MARKS, booted_node
from tests.support.scrapes import eventually

pytestmark = MARKS
CHECK, SETTINGS = "/etc/slurm/rigvitals-health-check", "/etc/default/rigvitals-health-check"
OURS = "rigvitals: GPU 0: row remap failed (replace)"


def set_health(node, healthy):
    node.install_gpus({"remapped.3": int(not healthy)})
    node.until(lambda scrape: scrape.get("rigvitals_node_healthy") == healthy)


@pytest.fixture
def node(request):
    node = booted_node(request.config)
    node.write(SETTINGS, "MAX_DRAINED=2\n")
    set_health(node, False)
    yield node
    set_health(node, True)
    node.run("for n in gpu07 spare1 spare2 spare3 spare4; do scontrol update NodeName=$n State=UNDRAIN || true; done")


def reasons(node, partitions="batch,spare"):
    return dict(line.split("|") for line in node.run(f"sinfo -h -N -p {partitions} -t drain -o '%N|%E'").splitlines())


def check(node, *names):
    return node.run(" ".join(f"env -i SLURMD_NODENAME={name} {CHECK} &" for name in names) + " wait")


def test_slurmd_drains_the_node_with_a_reason_and_resumes_it_after_the_repair(node):
    interval = "sed -i '/^HealthCheckInterval/s/=.*/={}/' /etc/slurm/slurm.conf; scontrol reconfigure"
    node.run(interval.format(20))
    try:
        eventually(lambda: reasons(node) == {"gpu07": OURS}, 240, 2)
        set_health(node, True)
        node.wait_for_slurm()
    finally:
        node.run(interval.format(0))


def test_it_leaves_alone_what_another_has_drained_and_does_nothing_with_no_verdict_or_in_a_dry_run(node):
    node.run("scontrol update NodeName=spare1 State=DRAIN Reason='new cables'")
    check(node, "spare1", "spare2")
    assert reasons(node, "spare") == {"spare1": "new cables", "spare2": OURS}
    node.write(SETTINGS, "DRY_RUN=yes\n")
    assert "dry run: drained" in check(node, "spare3")
    node.write(SETTINGS, "URL=127.0.0.1:9\n")
    check(node, "spare2", "spare3")
    assert reasons(node, "spare") == {"spare1": "new cables", "spare2": OURS}
    node.write(SETTINGS, "\n")
    set_health(node, True)
    check(node, "spare1", "spare2")
    assert reasons(node, "spare") == {"spare1": "new cables"}


def test_nodes_that_are_checked_at_once_end_within_the_cap(node):
    for _ in range(2):
        check(node, "spare1", "spare2", "spare3", "spare4")
        assert list(reasons(node).values()) == [OURS] * 2
    node.write(SETTINGS, "MAX_DRAINED=1\n")  # as if one had never learnt that it came too late
    check(node, "spare1", "spare2", "spare3", "spare4")
    assert len(reasons(node)) == 1


def test_a_node_of_ours_that_has_also_gone_down_comes_back(node):
    check(node, "gpu07")
    node.run(f"scontrol update NodeName=gpu07 State=DOWN Reason='{OURS}'")
    set_health(node, True)
    check(node, "gpu07")
    node.wait_for_slurm()
