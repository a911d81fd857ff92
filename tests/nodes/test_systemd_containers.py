"""Containers of containerd and runc on cgroup v2, beside the shipped unit."""

import hashlib
from itertools import chain
from uuid import UUID

import pytest

from tests.nodes.vm import MARKS, booted_node
from tests.support.driver import MIB

pytestmark = MARKS
LIMIT = 32 * MIB
HOG = "exec dd if=/dev/zero of=/dev/null bs=300M count=1"
KILLED = [HOG, HOG, f"sleep 6; {HOG}", HOG, HOG]


@pytest.fixture(scope="module")
def node(request):
    node = booted_node(request.config)
    node.run("systemctl start containerd")
    with node.daemon_with("CapabilityBoundingSet=", "AmbientCapabilities="):
        yield node
    node.run("systemctl stop containerd")


def container_id(*names):
    return hashlib.sha256(repr(names).encode()).hexdigest()


def container(id, script, slice="system.slice", options="--rm"):
    """The command that runs one, in the cgroup that Kubernetes would give it with the systemd driver."""
    cgroup = f"--runc-systemd-cgroup --cgroup {slice}:cri-containerd:{id}"
    return (
        f"ctr run {options} --null-io {cgroup} --memory-limit {LIMIT} --rootfs /srv/busybox {id} /bin/sh -c '{script}'"
    )


def run_all(node, lanes, kind):
    """Run the lanes side by side, and return the highest count of kills that each workload showed."""
    node.write("/run/lanes", "".join(f"({'; '.join(lane)}) &\n" for lane in lanes) + "wait\n")
    node.run("systemd-run --unit lanes sh /run/lanes")
    counted = {}

    def note(scrape):
        counted.update(scrape.by("workload", "workload_oom_kills_total", kind=kind))
        return node.attempt("systemctl is-active lanes").status

    node.until(note, 400)
    note(node.after_a_round())
    return {name: count for name, count in counted.items() if count}


def four_lanes(name):
    """Return the commands of 20 containers that are killed and 4 that end, and the kills that each should show."""
    ids = [[container_id(name, lane, n) for n in range(6)] for lane in range(4)]
    endings = ["true", "exit 137", "sleep 6", "false"]
    lanes = [list(map(container, own, [*KILLED, ending])) for own, ending in zip(ids, endings, strict=True)]
    return lanes, {id[:12]: 1 for own in ids for id in own[:5]}


def test_20_of_20_kills_of_containers_count_and_no_watch_is_left(node):
    watches, (lanes, expected) = node.watches(), four_lanes("one by one")
    counted = run_all(node, [list(chain(*lanes))], "container")
    assert node.kills(r"system.slice/cri-containerd-(\w{12})") == expected
    assert counted == expected
    assert node.watches() == watches > 0


def test_of_containers_that_are_killed_at_once_none_gets_anothers_kill_and_the_node_counts_all(node):
    """They starve the daemon of CPU, so several can be gone unread, and their parent cannot say whose kills it has."""
    before, watches, (lanes, expected) = node.scrape(), node.watches(), four_lanes("at once")
    counted = run_all(node, lanes, "container")
    counted = {name: count for name, count in counted.items() if name not in before.by("workload", "workload_info")}
    print(f"{len(counted)} of 20 kills have an owner")
    assert counted.items() <= expected.items()
    assert len(counted) > 10
    assert node.scrape().get("node_vmstat_oom_kill") - before.get("node_vmstat_oom_kill") == 20
    assert node.watches() == watches


def test_20_of_20_kills_in_pods_count_and_no_watch_is_left(node):
    node.run("systemctl start kubepods-burstable.slice; mkdir -p /var/log/containers")
    node.after_a_round()
    watches, lanes, ends = node.watches(), [], []
    for number, scripts in enumerate([KILLED] * 4 + [["true", "exit 137"]]):
        uid, name = UUID(container_id("pod", number)[:32]), f"train-{number}"
        slice, pause = f"kubepods-burstable-pod{str(uid).replace('-', '_')}.slice", container_id(name)
        lane = [f"mkdir -p /var/log/pods/ml_{name}_{uid}/main", container(pause, "exec sleep 900", slice, "--detach")]
        for life, script in enumerate(scripts):
            id = container_id(name, life)
            lane += [f"touch /var/log/containers/{name}_ml_main-{id}.log", container(id, script, slice)]
        lanes.append(lane)
        ends.append(f"ctr task rm --force {pause}; ctr container rm {pause}; systemctl stop {slice}")
    try:
        counted = run_all(node, lanes, "pod")
    finally:
        node.attempt("\n".join(ends))
    assert sorted(node.kills(r"-pod(\w+)").values()) == [5] * 4
    assert counted == {f"ml/train-{number}": 5 for number in range(4)}
    scrape = node.after_a_round()
    assert {name: scrape.get("workload_oom_kills_total", workload=name) for name in counted} == counted
    assert node.watches() == watches
