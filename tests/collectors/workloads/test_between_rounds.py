"""What is remembered from one round, to save work in the next, must not hide a change."""

import time

from rigvitals.system.descendants import Descendants
from rigvitals.system.pids import read_stat
from tests.support.cluster import GIB


def test_a_pod_that_takes_the_place_of_another_between_two_rounds_is_found(node):
    node.pod("a")
    node.pod("b")
    for _ in range(2):
        assert node.read().by("pod", "workload_memory_bytes").keys() == {"a", "b"}
    node.remove(node.pod_path("a"))
    node.pod("c", anon=2 * GIB)
    assert node.read().by("pod", "workload_memory_bytes") == {"b": GIB, "c": 2 * GIB}


def test_a_new_child_is_found_when_the_count_of_forks_has_moved_or_is_unknown(node2):
    proc = node2.root / "proc"
    node2.process(10)
    family = Descendants(proc)

    def user_s(forks):
        return family.read({10: read_stat(proc, 10)}, [10], time.monotonic(), forks)[10].user_s

    assert user_s(500) == 2
    for pid, forks, expected in ((11, 501, 4), (12, None, 6), (13, None, 8), (14, 0, 10), (15, 0, 12)):
        node2.process(pid, parent=10)
        assert user_s(forks) == expected
