"""Rewrites the parts of docs/ that repeat a table of the source. Each lies between two markers."""

import re
from pathlib import Path

from rigvitals.collectors.gpu import dcgm, dcgm_fields
from rigvitals.daemon import registry
from rigvitals.daemon.config import FLAGS
from rigvitals.metrics.catalog import training
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in

DOCS = Path(__file__).resolve().parents[1] / "docs"
_PART = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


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


PARTS = {"metrics": metrics, "settings": settings, "dcgm": dcgm_table}


def rewritten(text):
    return _PART.sub(lambda match: f"{match[1]}{PARTS[match[2]]()}\n{match[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        if (text := rewritten(page.read_text())) != page.read_text():
            page.write_text(text)
