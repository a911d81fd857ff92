"""The committed dashboards, and what Grafana does to a query before it sends it."""

import json
import re

from tests.support.needs import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))}
ALL = "$__all"
_BUILT_IN = {"__range": "1m", "__rate_interval": "15s", "__interval": "1s", "__interval_ms": "1000"}


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def variables(dashboard):
    return [variable for variable in dashboard["templating"]["list"] if variable["type"] == "query"]


def interpolated(query, dashboard, chosen):
    """`chosen` gives each variable a list of values, or ALL."""
    texts = dict(_BUILT_IN)
    for variable in variables(dashboard):
        if (values := chosen.get(variable["name"])) == ALL:
            texts[variable["name"]] = variable["allValue"]
        elif values:
            escaped = [re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value.replace("\\", "\\" * 4)) for value in values]
            texts[variable["name"]] = escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"
    return re.sub(r"\$([a-z_]+)", lambda found: texts[found[1]], query)
