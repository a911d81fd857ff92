import pytest

from rigvitals.collectors.health.gpus import GpuRound
from rigvitals.collectors.health.policy import Expected, Policy
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.gpu import GpuInfo
from tests.support.hardware import GPU
from tests.support.scrapes import write_tree

SECOND = "0000:1b:00.0"


def listed(count=1, links=18, lanes=16, **problems):
    def status(n):
        info, up = GpuInfo(pci_bus_id=f"00000000:{0x1A + n:02X}:00.0"), {link: link < links for link in range(18)}
        return GpuStatus(GpuReading(n, f"GPU-{n}", info=info, links=up, answered=True), problems, lanes)

    return GpuRound([status(n) for n in range(count)])


@pytest.fixture
def node(node):
    for address in ("0000:1a:00.0", SECOND):
        node.add_card(address, GPU, "nvidia")
    node.gpus = listed(2)
    assert node.start() == set()
    return node


def test_the_gpus_problems_are_the_nodes(node):
    node.gpus = listed(2, xid_13="none", thermal_slowdown="watch")
    assert (len(node.problems(1)), node.healthy) == (4, 1)
    node.gpus = listed(2, xid_48="reset")
    assert (node.problems(1), node.healthy) == ({"gpu 0 xid_48 reset", "gpu 1 xid_48 reset"}, 0)


@pytest.mark.parametrize("is_on_the_bus", [True, False])
def test_a_gpu_that_fell_off_before_we_started_is_missing(node, is_on_the_bus):
    node.gpus = listed(1)
    (node.root / "state/node-health.json").unlink() if is_on_the_bus else node.remove(SECOND)
    assert (node.start(), node.healthy) == ({f"gpu {SECOND} missing reboot"}, 0)


@pytest.mark.parametrize("how", ["vfio", "variable", "cgroup", "excluded", "nouveau"])
def test_a_gpu_that_is_kept_from_us_on_purpose_is_not(node, monkeypatch, how):
    node.gpus = listed(1)._replace(hides_some=how == "cgroup")
    node.bind(SECOND, {"vfio": "vfio-pci", "nouveau": "nouveau"}.get(how, "nvidia"))
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "GPU-0" if how == "variable" else "all")
    excluded = "Yes" if how == "excluded" else "No"
    write_tree(node.proc, {f"driver/nvidia/gpus/{SECOND}/information": f"Model: H100\nGPU Excluded:\t {excluded}\n"})
    assert (node.problems(), node.healthy) == (set(), 1)


def test_fewer_gpus_than_expected_are_a_problem(node):
    node.policy = Policy(Expected(gpus=8))
    assert node.problems() == {"gpu  missing reboot"}


@pytest.mark.parametrize(("worse", "reason"), [({"links": 12}, "nvlink_down"), ({"lanes": 8}, "pcie_width_degraded")])
def test_a_gpus_links_are_judged_against_earlier_boots(node, worse, reason):
    node.boot("second")
    node.gpus = listed(2, **worse)
    assert node.start() == {f"gpu {n} {reason} watch" for n in range(2)}


@pytest.mark.parametrize(
    ("cause", "at_first", "later", "healthy"),
    [
        (Cause.DRIVER_NOT_LOADED, "driver_not_loaded repair", "driver_not_loaded repair", 0),
        (Cause.DRIVER_MISMATCH, "driver_mismatch reboot", "driver_mismatch reboot", 0),
        (Cause.DRIVER_SILENT, "driver_stuck watch", "driver_stuck reboot", 0),
        (Cause.NO_DRIVER, None, None, 1),  # a container without the library says nothing of the node
        (Cause.DRIVER_STARTING, None, None, None),
        (Cause.RELEASED, None, None, None),
        (Cause.BUG, None, None, None),
    ],
)
def test_the_driver_is_one_problem_and_our_own_trouble_is_none(node, cause, at_first, later, healthy):
    node.gpus = GpuRound(down=Failure(cause))
    found = [node.problems(1), node.problems(12)]
    assert found == [{f"driver nvidia {words}"} if words else set() for words in (at_first, later)]
    assert node.healthy == healthy


def test_a_driver_that_is_not_loaded_is_no_problem_of_a_node_that_has_no_gpu(node):
    for address in ("0000:1a:00.0", SECOND):
        node.remove(address)
    (node.root / "state/node-health.json").unlink()
    node.gpus = GpuRound(down=Failure(Cause.DRIVER_NOT_LOADED))
    assert (node.start(), node.healthy) == (set(), 1)


@pytest.mark.parametrize("reason", ["fabric_not_joined", "failing"])
def test_a_restart_does_not_pass_for_the_cure_of_what_needs_time_to_be_judged(node, reason):
    node.gpus = listed(2, **{reason: "watch"})
    assert (len(node.problems()), node.healthy) == (2, 1)
    assert (len(node.start()), node.healthy) == (2, None)
    node.gpus = listed(2)
    assert (node.problems(), node.healthy) == (set(), 1)


def test_a_fault_stands_while_another_check_has_no_answer(node):
    node.gpus = GpuRound(down=Failure(Cause.RELEASED))
    node.write({"block/md0/md/degraded": 1})
    assert (len(node.problems()), node.healthy) == (1, 0)


def test_under_cdi_the_variable_hides_nothing(node, monkeypatch):
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "void")
    node.gpus = listed(1)
    assert node.problems() == {f"gpu {SECOND} missing reboot"}
