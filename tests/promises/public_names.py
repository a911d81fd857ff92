"""Lists every name that users' programs can rely on, one to a line.

At a release, run `python -m tests.promises.public_names > tests/promises/COMMIT/names.txt`.
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import yaml

import rigvitals as package
from rigvitals.autoscale.manifests import rule_file
from rigvitals.autoscale.policy_file import KEYS, read_policy
from rigvitals.cli import COMMANDS
from rigvitals.daemon import access
from rigvitals.daemon.config import Config
from rigvitals.daemon.registry import COLLECTORS
from rigvitals.recording import rows
from scripts import reference
from tests.support.needs import ROOT
from tests.support.programs import Daemon, rigvitals
from tests.training.support import need

RECORDING = Path(__file__).with_name("6d64ac1") / "run.jsonl"
CHART = ROOT / "deploy/helm/rigvitals"
POLICY = ROOT / "deploy/autoscaling/service/policy.yaml"


def _signature(name, function):
    """A new argument without a default would break callers too, so those without are listed together."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        place = f" at {position}" if p.kind is p.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({p.name}{place})" + ("" if p.default is p.empty else f" = {p.default!r}")
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{name} needs ({', '.join(needed)})"


def _members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _signature(name, value)
    elif inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        yield from (f"{name}.{field.name}" for field in fields)
        for member, inner in vars(value).items():
            if member in ("__init__", "__enter__", "__iter__") or not member.startswith(("_", "on_")):
                yield from _members(f"{name}.{member}", inner)


def _exports(*modules):
    for module in map(import_module, modules):
        for name in module.__all__:
            yield from _members(f"{module.__name__}.{name}", getattr(module, name))


def _keys(prefix, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{prefix}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (path := f"{prefix}.{re.sub('^GPU-.*', '<uuid>', key)}")
            if key not in ("zscores", "bottleneck_shares"):  # whose keys depend on the load
                yield from _keys(path, item)


def python():
    yield from _exports("rigvitals", "rigvitals.training")
    yield from _members("read_recording()", type(package.read_recording(RECORDING)))


def callbacks():
    need("lightning", "xgboost", "distributed", "transformers")
    yield from _exports(*(f"rigvitals.training.{name}" for name in ("lightning", "xgboost", "dask", "huggingface")))


def _flags(name, parser):
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _flags(f"{name} {word}", inner)
        else:
            for flag in action.option_strings or [action.metavar]:
                yield f"{name} {flag}"
                yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def commands():
    for name in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"rigvitals.cli.{name.replace('-', '_')}").add_arguments(parser)
        yield from _flags(name, parser)


def settings():
    yield from (f"config {field.name}" for field in dataclasses.fields(Config))
    yield from (f"collector {name}" for name in COLLECTORS)
    yield from (f"policy {key}" for key in KEYS)
    yield from (f"web-config {key}" for key in access._READERS)


def _series(name, labels):
    yield name
    yield from (f"{name} {{{label}}}" for label in labels)


def metrics():
    """From the generated reference, which has every declaration."""
    for name, kind, labels in re.findall(r"^\| `(\S+)` \| (\w+) \|([^|]*)\|", reference.metrics(), re.MULTILINE):
        yield f"{name} is {kind}"
        yield from _series(name, re.findall(r"`(\w+)`", labels))
    yield from re.findall(r"^\| `(DCGM_\w+)`", reference.dcgm_table(), re.MULTILINE)


def routes():
    with tempfile.TemporaryDirectory() as folder:
        with Daemon(Path(folder, "log"), "--demo", "--interval", "100ms", "--compat", "dcgm") as daemon:
            scrape = daemon.until(lambda s: s.select("rigvitals_zscore", signal="cpu"), timeout_s=120)
            for sample in scrape.samples:
                if sample.name.startswith(("DCGM_", "gpu_", "workload_")) and "exhaustion" not in sample.name:
                    yield from _series(f"/metrics {sample.name}", sample.labels)
            for path in ("/", "/healthz", "/readyz", "/metrics?collect[]=cpu", "/metrics?exclude[]=cpu"):
                yield f"{path} {daemon.request(path).status}"
            for path in ("/api/v1/now", "/api/v1/history", "/api/v1/history?since=0"):
                keys = _keys(f"{path} ", json.loads(daemon.wait_for(path).request(path).body))
                yield from (key for key in keys if not re.search(r"_zscore$|anomalies\[\]", key))
            yield from _keys("top ", json.loads(rigvitals("top", "--json", f"127.0.0.1:{daemon.port}").stdout))
        trace = Path(folder, "trace.csv")
        trace.write_text("".join(f"{60 * minute},{1 + 5 * (minute // 30 % 2)}\n" for minute in range(120)))
        for words in (
            ["report", RECORDING],
            ["report", RECORDING, RECORDING.with_name("rank1.jsonl")],
            ["doctor", "--listen", "127.0.0.1:0"],
            ["autoscale", "simulate", POLICY, "--trace", trace],
        ):
            yield from _keys(f"{words[0]} ", json.loads(rigvitals(*words, "--json").stdout))


def columns():
    yield from (*rows.TEXTS, *rows.NUMBERS)


def _schema_keys(prefix, schema):
    for key, inner in schema.get("properties", {}).items() if isinstance(schema, dict) else ():
        yield f"{prefix}.{key}"
        yield from _schema_keys(f"{prefix}.{key}", inner)


def deployment():
    files = [yaml.safe_load((ROOT / "deploy/prometheus/rules.yaml").read_text()), rule_file(read_policy(POLICY, print))]
    for rule in (rule for file in files for group in file["groups"] for rule in group["rules"]):
        yield f"alert {rule['alert']}" if "alert" in rule else f"record {rule['record']}"
    yield from _keys("value ", yaml.safe_load((CHART / "values.yaml").read_text()))
    yield from _schema_keys("value ", json.loads((CHART / "values.schema.json").read_text()))
    yield from (f"profile {path.name}" for path in (CHART / "profiles").iterdir())
    yield from (f"dashboard {json.loads(p.read_text())['uid']}" for p in (ROOT / "grafana/dashboards").iterdir())


KINDS = {f.__name__: f for f in (python, callbacks, commands, settings, metrics, routes, columns, deployment)}

if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        lines = sorted({f"{kind}: {name}" for kind, names in KINDS.items() for name in names()})
    print("\n".join(lines))
