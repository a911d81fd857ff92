"""A scaling policy, and the constants that the rules and the simulator share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

RESOURCES = ("memory", "cpu", "gpu_utilization", "gpu_memory")
SERVERS = ("vllm", "sglang", "tgi")
SIGNALS = (*RESOURCES, *SERVERS)
MAX_REPLICAS = 10_000

FLAP_S = 1800  # a reversal this soon is a flap
FULL = 0.98, 1.02  # a load in this range may be a gauge at its end, with more demand behind it
BACK_OFF_FACTOR = 3  # after a scale-in that did not last, peaks count for this many lookbacks...
BACK_OFF_S = 86_400  # ...and so it stays for this long
STEP_FACTOR = 2  # a backlog overstates demand, so one step on a signal that may hold one at most doubles the replicas
SLACK = 1e-9  # a load exactly on a line is not above it, however the sum was rounded


class Matcher(NamedTuple):
    label: str
    value: str
    is_regex: bool = False


class Target(NamedTuple):
    kind: str  # Deployment, StatefulSet or LeaderWorkerSet
    name: str


@dataclass(frozen=True)
class Policy:
    """Loads are shares of one replica, and times are whole seconds."""

    baselines: Mapping[str, float | None]  # of each signal; None where it is measured
    max_replicas: int
    scale_out_above: float
    scale_in_below: float
    min_replicas: int = 1
    window_s: int = 300
    lookback_s: int = 3900  # just over an hour, so that an hourly job keeps its replicas
    startup_s: int = 120
    scale_out_cooldown_s: int = 60
    scale_in_cooldown_s: int = FLAP_S
    interval_s: int = 15
    saturation_factor: float = 1.5
    name: str = "default"
    namespace: str = "default"
    target: Target | None = None
    pods: tuple[Matcher, ...] = ()  # empty where the replicas are nodes
    nodes: tuple[Matcher, ...] = ()
    cluster: str = ""  # the value of the `cluster` label, where one Prometheus holds several
    queries: Mapping[str, str] = field(default_factory=dict)  # the user's own signals
    capacities: Mapping[str, float] = field(default_factory=dict)  # of each signal that is not a resource
    wake: str = ""  # a query that is above 0 while there is a request; given exactly where `min_replicas` is 0

    @property
    def fewest_awake(self) -> int:
        """The fewest replicas that load can ask for. Only the wake signal takes a fleet to none."""
        return max(1, self.min_replicas)

    @property
    def has_groups(self) -> bool:
        """Whether a replica is a group of pods."""
        return self.target is not None and self.target.kind == "LeaderWorkerSet"

    @property
    def in_cluster(self) -> tuple[Matcher, ...]:
        return (Matcher("cluster", self.cluster),) if self.cluster else ()

    @property
    def burst_above(self) -> float:
        """The load that scales out without waiting for the window."""
        return max(FULL[0], self.scale_out_above)

    @property
    def scale_out_pause_s(self) -> int:
        return max(self.startup_s, self.scale_out_cooldown_s)

    @property
    def history_evaluations(self) -> int:
        """How many evaluations of the lookback must have had all the data, for its peak to be believed."""
        return max(1, self.lookback_s // self.interval_s // 2)

    def clamp(self, replicas: int) -> int:
        return min(max(replicas, self.fewest_awake), self.max_replicas)


def may_be_backlog(signal: str) -> bool:
    return signal not in RESOURCES


def may_saturate(signal: str) -> bool:
    """Say whether a load of 100 % may hide more. A model server counts the requests that wait, so it hides none."""
    return signal not in SERVERS
