"""The requests in each model server, running or waiting, as PromQL on the server's own metrics."""

from collections.abc import Callable, Sequence

from rigvitals.autoscale.policy import Matcher
from rigvitals.autoscale.promql import selector

SGLANG_ENGINE = "model_name, engine_type, dp_rank"  # its other ranks repeat these, also from other pods
_Query = Callable[[Sequence[Matcher], str], str]  # takes what selects the replicas, and the labels that tell them apart


def _total(metric: str, matchers: Sequence[Matcher], replica: str, engine: str) -> str:
    """Add up a replica's engines. Series of one engine repeat each other: by rank, or by being scraped twice."""
    spellings = dict.fromkeys([metric, metric.replace(":", "_")])  # some collectors allow no colon
    series = "\nor ".join(selector(name, matchers) for name in spellings)
    return f"sum by ({replica}) (max by ({replica}{engine}) ({series}))"


def _vllm(matchers: Sequence[Matcher], replica: str) -> str:
    names = "vllm:num_requests_running", "vllm:num_requests_waiting"
    return "\n+ ".join(_total(name, matchers, replica, ", model_name, engine") for name in names)


def _sglang(matchers: Sequence[Matcher], replica: str) -> str:
    matchers = [*matchers, Matcher("priority", "")]  # the series with a priority are parts of this one
    names = "sglang:num_running_reqs", "sglang:num_queue_reqs"
    return "\n+ ".join(_total(name, matchers, replica, f", {SGLANG_ENGINE}") for name in names)


def _tgi(matchers: Sequence[Matcher], replica: str) -> str:
    """TGI has no gauges before its first request. If it answers while others have theirs, it is idle."""
    names = "tgi_batch_current_size", "tgi_queue_size"
    some = " or ".join(selector(name, matchers) for name in names)
    fresh = f"0 * (min by ({replica}) ({selector('up', matchers)}) == 1\nand on () ({some}))"
    return "\n+ ".join(f"({_total(name, matchers, replica, '')}\nor {fresh})" for name in names)


REQUESTS: dict[str, _Query] = {"vllm": _vllm, "sglang": _sglang, "tgi": _tgi}
