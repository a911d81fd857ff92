"""The committed dashboards, and what Grafana does to a query before it sends it."""

import json
import re

from tests.support.needs import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))}
ALL = "$__all"


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def variables(dashboard):
    return [variable for variable in dashboard["templating"]["list"] if variable["type"] == "query"]


def settings(dashboard):
    """The first value of each variable whose options do not come from Prometheus."""
    fixed = [variable for variable in dashboard["templating"]["list"] if variable["type"] in ("custom", "textbox")]
    return {variable["name"]: variable["current"]["value"] for variable in fixed}


def label_values(variable, dashboard, chosen):
    """The path and the parameter with which to ask Prometheus for a variable's options."""
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    return f"label/{label}/values", {"match[]": interpolated(selector, dashboard, chosen)}


def interpolated(query, dashboard, chosen, range_s=60, step_s=1, scrape_s=1):
    """`chosen` gives each variable a list of values, or ALL."""
    texts = {"__range": f"{range_s}s", "__interval": f"{step_s}s", "__interval_ms": f"{step_s * 1000}"}
    texts["__rate_interval"] = f"{max(step_s + scrape_s, 4 * scrape_s, 15)}s"
    texts |= {name: chosen.get(name, [first])[0] for name, first in settings(dashboard).items()}
    texts["__range_s"] = str(range_s)
    for variable in variables(dashboard):
        if (values := chosen.get(variable["name"])) == ALL:
            texts[variable["name"]] = variable["allValue"]
        elif values is not None:
            escaped = [re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value.replace("\\", "\\" * 4)) for value in values]
            texts[variable["name"]] = escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"
    return re.sub(r"\$([a-z_]+)", lambda found: texts[found[1]], query)
