"""Colours for values. Those of an alert come from the chart's values, so that panel and alert agree."""

from pathlib import Path

import yaml
from grafana_foundation_sdk.builders.dashboard import ThresholdsConfig
from grafana_foundation_sdk.models import dashboard as model

_VALUES = Path(__file__).parents[1] / "deploy/helm/rigvitals/values.yaml"


def steps(base: str, *changes: tuple[float, str]) -> ThresholdsConfig:
    rows = [model.Threshold(value=value, color=color) for value, color in ((None, base), *changes)]
    return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(rows)


def of_alert(name: str) -> ThresholdsConfig:
    """Red where it fires, yellow where it stays on once it has fired."""
    alert = yaml.safe_load(_VALUES.read_text(encoding="utf-8"))["alerts"][name]
    fire, clear = alert["fire"], alert["clear"]
    if clear < fire:
        return steps("green", (clear, "yellow"), (fire, "red"))
    return steps("red", (fire, "yellow"), (clear, "green"))


def words(meanings: dict[int, tuple[str, str]]) -> list[model.ValueMapping]:
    """A text and a colour for some values."""
    results = {
        str(value): model.ValueMappingResult(text=text, color=color) for value, (text, color) in meanings.items()
    }
    return [model.ValueMap(options=results)]


PLAIN = steps("text")
ANY_IS_BAD = steps("green", (0.5, "red"))
# Without it, Grafana gives a missing value the colour of the lowest level: a green "No data", or a red one.
MISSING = model.SpecialValueMap(
    model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult(color="text"))
)
NOT_IN_SIGHT = words({-1: ("not in sight", "green")})  # a query gives -1 where there is data but no forecast
