"""One piece of advice on one resource, and the thresholds that the advice on all of them shares."""

from typing import NamedTuple

MARGIN = 1.2
MAX_LOWERED_RATIO = 0.7  # a smaller request is at most this share of the present one
OFTEN = 0.25  # of the time
MIN_RUN_S = 600


class Recommendation(NamedTuple):
    text: str
    amount: float | None = None  # to ask for
    priority: int = 0  # 0 for a smaller request; a job's nodes all get the same request, so the highest decides
