"""The simulated node: the simulated GPUs' problems, and an InfiniBand port that has trained at half its speed."""

from rigvitals.collectors import Result
from rigvitals.collectors.health.collector import Sources, as_samples, worst_first
from rigvitals.collectors.health.gpus import GpuRound, of_statuses
from rigvitals.system.problems import NodeHealth, problem


def collect_simulated_health(sources: Sources) -> Result:
    policy, port = sources.policy(), problem("infiniband", "mlx5_3/1", "link_speed_degraded")
    problems = [*of_statuses((sources.gpus() or GpuRound()).statuses), *[port] * (not policy.ignores(port))]
    health = NodeHealth(sorted(problems, key=worst_first))
    return Result(as_samples(health), reading=health)
