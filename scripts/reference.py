"""Rewrites the parts of docs/ that repeat a table of the source. Each lies between two markers."""

import argparse
import re
import textwrap
from importlib import import_module
from pathlib import Path

from rigvitals.cli import COMMANDS
from rigvitals.collectors.gpu import dcgm, dcgm_fields
from rigvitals.daemon import dcgm_variables, node_collectors, node_flags, registry
from rigvitals.daemon.config import FLAGS, flag
from rigvitals.gpu.reading import series_of
from rigvitals.metrics.catalog import training
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in

DOCS = Path(__file__).resolve().parents[1] / "docs"
NODE_EXPORTER_NAMES = Path(__file__).with_name("node_exporter_names.txt")
_PART = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SETTING_FLAGS = {"--config", *map(flag, FLAGS)}
_GUIDES = {  # the page that explains each command
    "serve": "daemon.md",
    "check-config": "daemon.md#settings",
    "doctor": "troubleshooting.md",
    "health": "node-health.md#ask-a-node",
    "repaired": "node-health.md#after-a-repair-or-a-change",
    "mark-node": "draining.md#kubernetes",
    "top": "live.md#rigvitals-top",
    "run": "recording.md#rigvitals-run",
    "record": "recording.md#rigvitals-run",
    "report": "recording.md#rigvitals-report",
    "compare": "comparing.md#rigvitals-compare",
    "anomalies": "anomalies.md",
    "autoscale render": "autoscaling.md#render",
    "autoscale simulate": "autoscaling.md#simulate",
    "usage": "usage.md",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def code(*words):
    return ", ".join(f"`{word}`" for word in words if word)


def metrics():
    titles = {
        name: name if entry.default else f"{name} (off by default)" for name, entry in registry.COLLECTORS.items()
    }
    groups = {title: declared_in(BY_COLLECTOR[name]) for name, title in titles.items()}
    groups |= {"Always there": declared_in(Status), "From training loops": declared_in(training)}
    return "".join(
        f"\n## {title}\n\n"
        + table(
            ["name", "type", "labels", "meaning"],
            [[code(row.name), row.kind, code(*row.labels), row.help.replace("<field>", "`<field>`")] for row in rows],
        )
        for title, rows in groups.items()
    )


def settings():
    rows = [[code(name), code(setting["default"]), setting["help"]] for name, setting in FLAGS.items()]
    return table(["key", "default", "meaning"], rows)


def dcgm_table():
    instead = {dcgm_fields.LAST_XID: "gpu_xid_errors_total", dcgm_fields.NVLINK_RATE: "gpu_nvlink_bytes_total"}
    rows = []
    for name, field in dcgm_fields.FIELDS.items():
        metric, labels = series_of(instead.get(field.source, field.source))
        default = "yes" if name in dcgm_fields.DEFAULT_FIELDS else ""
        rows.append([code(dcgm.PREFIX + name), default, code(metric.name) + "".join(f" ({code(x)})" for x in labels)])
    return table(["dcgm-exporter", "by default", "ours, in base units"], rows)


def dcgm_variable_table():
    rows = [[code(name), code(row.setting), row.note] for name, row in dcgm_variables.VARIABLES.items()]
    rows += [[code(*dcgm_variables.NEEDLESS), "", "not needed: every form of a GPU's id is matched"]]
    return table(["variable", "setting", "note"], rows)


def node_flag_table():
    keys = {name: code(setting) for name, setting in node_flags.SETTINGS.items()}
    keys |= {name: f"{code(key)} under `patterns`" for name, key in node_flags.PATTERNS.items()}
    older = node_flags.OLDER_SPELLINGS
    rows = [[code(f"--{n}"), code(*(f"--{old}" for old in older if older[old] == n)), key] for n, key in keys.items()]
    return table(["flag", "older spelling", "setting"], rows)


def lacking_names():
    """Yield each collector that we have, with the names of node_exporter's that no declaration of ours covers."""
    rows = [row for namespace in (*BY_COLLECTOR.values(), Status) for row in declared_in(namespace)]
    declared = re.compile("|".join(row.name.replace("<field>", ".+") for row in rows))
    text = re.sub("#.*", "", NODE_EXPORTER_NAMES.read_text())
    for collector, names in re.findall(r"^(\w+):\n((?: .*\n)*)", text, re.MULTILINE):
        lacking = [name for name in names.split() if not declared.fullmatch(name)]
        if lacking and node_collectors.OURS.get(collector, "always"):
            yield collector, lacking


def node_lacks():
    def wrapped(title, names):
        return textwrap.fill(f"{title} {code(*names)}.", 120, break_on_hyphens=False) + "\n"

    def lacking(names):
        return [name for name in names if not node_collectors.OURS[name]]

    switches = [f"--{'no-' * stands}{name}" for name, stands in node_flags.FIXED.items()]
    flags = sorted([*switches, *(f"--{name}" for name in node_flags.IGNORED)])
    of_lacking = tuple(f"--collector.{name}." for name in (*lacking(node_collectors.OURS), "qdisk"))
    return "\n".join(
        [
            "### Collectors\n",
            wrapped("On by default in node_exporter:", lacking(node_collectors.ON_BY_DEFAULT)),
            wrapped("Off by default there:", lacking(node_collectors.OFF_BY_DEFAULT)),
            "### Flags\n",
            wrapped("Those of the collectors above, and", [f for f in flags if not f.startswith(of_lacking)]),
            "### Metrics of the collectors that we have\n",
            table(["collector", "names"], [[name, code(*names)] for name, names in lacking_names()]),
        ]
    )


def parser_of(command):
    parser = argparse.ArgumentParser(description=COMMANDS[command], add_help=False, allow_abbrev=False)
    import_module(f"rigvitals.cli.{command.replace('-', '_')}").add_arguments(parser)
    return parser


def leaves(name, parser):
    """Yield the command with its parser, or else each of its subcommands."""
    groups = [action for action in parser._actions if action.nargs == argparse.PARSER]
    for word, below in groups[0].choices.items() if groups else ():
        yield from leaves(f"{name} {word}", below)
    if not groups:
        yield name, parser


def spelling(action):
    """Spell an argument ourselves: argparse's own help changes with Python's version and the terminal's width."""
    value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
    if not action.option_strings:
        return {"*": f"[{value}...]", "+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
    if isinstance(action, argparse.BooleanOptionalAction):
        return action.option_strings[0].replace("--", "--[no-]", 1)
    return action.option_strings[-1] + ("" if action.nargs == 0 else f" {value}")


def meaning(action, parser):
    groups = [group._group_actions for group in parser._mutually_exclusive_groups if action in group._group_actions]
    rivals = [other.option_strings[-1] for group in groups for other in group if other is not action]
    return action.help % vars(action) + (f"; not with {code(*rivals)}" if rivals else "")


def command_section(name, parser):
    actions = [action for action in parser._actions if action.dest != "help"]
    flags = [action for action in actions if action.option_strings]
    takes_settings = {action.option_strings[0] for action in flags} >= _SETTING_FLAGS
    own = [action for action in flags if not (takes_settings and action.option_strings[0] in _SETTING_FLAGS)]
    positional = [action for action in actions if action not in flags]
    usage = ["rigvitals", name, *(spelling(action) for action in own if action.required)]
    usage += ["[FLAGS]"] * any(not action.required for action in own) + ["[SETTINGS]"] * takes_settings
    usage += map(spelling, positional)
    summary = parser.description[0].upper() + parser.description[1:]
    guide = f" See [the guide]({_GUIDES[name]})." if name in _GUIDES else ""
    rows = [[code(spelling(action)), meaning(action, parser)] for action in (*positional, *own) if action.help]
    return (
        f"\n## {name}\n\n{code(' '.join(usage))}\n\n{summary}."
        + " It takes [the settings](#settings)." * takes_settings
        + f"{guide}\n"
        + ("\n" + table(["argument", "meaning"], rows) if rows else "")
    )


def commands():
    sections = [command_section(*leaf) for name in COMMANDS for leaf in leaves(name, parser_of(name))]
    shared = [spelling(action) for action in parser_of("serve")._actions if action.option_strings[0] in _SETTING_FLAGS]
    # A no-break space keeps each flag on one line with its value.
    lines = textwrap.fill("  ".join(words.replace(" ", "\xa0") for words in shared), 100, break_on_hyphens=False)
    listed = lines.replace("\xa0", " ")
    return "".join(sections) + (
        "\n## Settings\n\n`serve` and `doctor` share these flags. [Running the daemon](daemon.md#settings) has their"
        f" meanings and defaults.\n\n```text\n{listed}\n```\n"
    )


PARTS = {"metrics": metrics, "settings": settings, "dcgm": dcgm_table, "commands": commands}
PARTS |= {"dcgm_variables": dcgm_variable_table, "node_flags": node_flag_table, "node_lacks": node_lacks}


def rewritten(text):
    return _PART.sub(lambda match: f"{match[1]}{PARTS[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := rewritten(page.read_text())) != page.read_text():
            page.write_text(text)
