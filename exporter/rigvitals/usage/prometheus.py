"""A client of Prometheus' query API. An error or a partial reply is raised, so that it never reads as 0."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen


class QueryError(OSError):
    """Prometheus gave no whole answer. The message is one line that names the cause and the fix."""


class TooLarge(QueryError):
    """The query ran into a limit of samples, points or time. A shorter range may pass."""


class Series(NamedTuple):
    labels: dict[str, str]
    points: list[tuple[float, float]]  # Unix time and value, rising in time


@dataclass(frozen=True)
class Prometheus:
    url: str

    def query(self, expression: str, time_s: float) -> list[Series]:
        """Return an instant vector with one point a series, or a range vector with its raw samples."""
        return self._ask("query", query=expression, time=time_s)

    def query_range(self, expression: str, start_s: float, end_s: float, step_s: float) -> list[Series]:
        return self._ask("query_range", query=expression, start=start_s, end=end_s, step=step_s)

    def _ask(self, route: str, **fields: Any) -> list[Series]:
        try:
            with urlopen(f"{self.url}/api/v1/{route}", urlencode(fields).encode()) as reply:
                found = json.load(reply)["data"]["result"]
        except HTTPError as error:
            raise (TooLarge if error.code in (422, 503) else QueryError)(error.read().decode()) from None
        return [
            Series(each["metric"], [(time_s, float(value)) for time_s, value in each.get("values") or [each["value"]]])
            for each in found
        ]
