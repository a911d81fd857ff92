"""`promtool test rules` on the shipped rules, and the series of a node to give it."""

import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.deploy.chart import ALERTS, RULES, VALUES
from tests.support.needs import program

TARGET = {"job": "rigvitals", "instance": "10.0.0.1:9484", "node": "n1"}


def needed_by(*alerts):
    """The alerts and the recording rules that lead to them. The rest would only take time."""
    rules = [ALERTS[alert] for alert in alerts]
    for rule in reversed([rule for rule in RULES if "record" in rule]):
        if rule["record"] in str(rules):
            rules.insert(0, rule)
    return rules


def promtool(rules, series, alerts=(), values=(), target=TARGET, scrape="1m", evaluate="1m"):
    """`series` gives each selector's samples. `values` has a minute, an expression and its one value, or None."""
    case = {
        "interval": scrape,
        "input_series": [{"series": _scraped(s, target), "values": _notation(v)} for s, v in series.items()],
        "alert_rule_test": list(alerts),
        "promql_expr_test": [
            {"eval_time": f"{minute}m", "expr": f"sum({expr})", "exp_samples": [{"value": v}] * (v is not None)}
            for minute, expr, v in values
        ],
    }
    suite = {"rule_files": ["rules.yaml"], "evaluation_interval": evaluate, "tests": [case]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "test", "rules": rules}]}))
        Path(folder, "test.yaml").write_text(yaml.safe_dump(suite))
        command = [program("promtool"), "test", "rules", "test.yaml"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _scraped(selector, target):
    name, _, own = selector.partition("{")
    labels = target | dict(re.findall(r'(\w+)="(.*?)"', own))
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items() if value) + "}"


def _notation(samples):
    """None is a scrape without the series. `...` is no scrape at all, as while Prometheus is down."""
    words = []
    for sample, run in itertools.groupby(samples):
        more = len(list(run)) - 1
        if sample is None or sample is ...:
            words += ["stale" if sample is None else "_", *[f"_x{more}"] * bool(more)]
        else:
            words.append(f"{sample:f}+0x{more}" if more else f"{sample:f}")
    return " ".join(words)


def firing(name, labels=""):
    return f'ALERTS{{alertname="{name}", alertstate="firing", {labels}}}'


def onsets(name, minutes, step=1):
    """How often it has begun to fire, under any labels."""
    return minutes, f"count_over_time(({firing(name)} unless {firing(name)} offset {step}m)[{minutes + 1}m:{step}m])"


def says(minute, name, labels=None, summary=None):
    """That the alert fires with these labels and this summary; with none, that it does not fire."""
    alert = {
        "exp_labels": (labels or {}) | {"severity": VALUES["alerts"][name]["severity"]},
        "exp_annotations": {"summary": summary, "runbook": f"docs/alerts.md#{name.lower()}"},
    }
    return {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": [alert] * bool(summary)}


def story(*spells):
    """Series from spells, each a number of scrapes and what they all find. A series that one lacks is absent in it."""
    names = {name: None for _, served in spells for name in served}
    return {name: [served.get(name) for count, served in spells for _ in range(count)] for name in names}


def exporter(started=1000):
    """What every scrape of a healthy exporter has."""
    collectors = {f'rigvitals_collector_up{{collector="{name}"}}': 1 for name in ("gpu", "workloads", "process")}
    return {"up": 1, "process_start_time_seconds": started, "rigvitals_gpu_released": 0} | collectors


def labelled(series, labels):
    """The same series with more labels, or other values for some."""
    return {
        f"{name.partition('{')[0]}{{{name.partition('{')[2].rstrip('}')},{labels}}}": v for name, v in series.items()
    }
