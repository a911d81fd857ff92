"""Rewrites the parts of docs/ that repeat a table of the source. Each lies between two markers."""

import argparse
import re
import textwrap
from importlib import import_module
from pathlib import Path

from rigvitals.cli import COMMANDS
from rigvitals.collectors.gpu import dcgm, dcgm_fields
from rigvitals.daemon import registry
from rigvitals.daemon.config import FLAGS, flag
from rigvitals.metrics.catalog import training
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in

DOCS = Path(__file__).resolve().parents[1] / "docs"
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
    "anomalies": "anomalies.md",
    "autoscale render": "autoscaling.md#render",
    "autoscale simulate": "autoscaling.md#simulate",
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
    instead = {dcgm_fields.LAST_XID: ("gpu_xid_errors_total",), dcgm_fields.NVLINK_RATE: ("gpu_nvlink_bytes_total",)}
    rows = []
    for name, field in dcgm_fields.FIELDS.items():
        ours, *labels = instead.get(field.source, field.source)
        default = "yes" if name in dcgm_fields.DEFAULT_FIELDS else ""
        rows.append([code(dcgm.PREFIX + name), default, code(ours) + "".join(f" ({code(x)})" for x in labels)])
    return table(["dcgm-exporter", "by default", "ours, in base units"], rows)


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


def rewritten(text):
    return _PART.sub(lambda match: f"{match[1]}{PARTS[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := rewritten(page.read_text())) != page.read_text():
            page.write_text(text)
