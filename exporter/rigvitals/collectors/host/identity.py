"""What the machine is and what it runs, which hardly ever changes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from rigvitals.collectors.host.sysfs import as_label, info_sample
from rigvitals.metrics.catalog.node import Os, Selinux
from rigvitals.metrics.catalog.node_hardware import Dmi
from rigvitals.metrics.model import Sample
from rigvitals.system.files import read_int, read_line

_SELINUX_MODES = {"enforcing": 1, "permissive": 0}


def collect_dmi(sys: Path) -> Iterator[Sample]:
    texts = {label: read_line(f"{sys}/class/dmi/id/{label.replace('system', 'sys')}") for label in Dmi.INFO.labels}
    if labels := {label: as_label(text) for label, text in texts.items() if text is not None}:
        yield info_sample(Dmi.INFO, labels)


def parse_assignments(text: str) -> dict[str, str]:
    """Return the `NAME=value` lines of a file in the shell's notation, by their names in lower case."""
    values = {}
    for line in text.removeprefix("\ufeff").split("\n"):
        name, equals, value = (part.strip() for part in line.partition("="))
        if equals and not name.startswith("#"):
            quote = value[0] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else ""
            value = value[1:-1] if quote else value
            values[name.lower()] = value if quote == "'" or "\\" not in value else re.sub(r'\\([$`"\\])', r"\1", value)
    return values


def _read_under(root: Path, file: str) -> str:
    """A link to an absolute path must not lead out of the host's root and into our image."""
    path = os.path.join(root, file)
    with suppress(OSError):
        if (target := os.readlink(path)).startswith("/"):
            path = f"{root}/{target}"
    return as_label(read_line(path) or "")


def collect_os(root: Path) -> Iterator[Sample]:
    release = parse_assignments(_read_under(root, "etc/os-release") or _read_under(root, "usr/lib/os-release"))
    if not release:
        return
    yield Os.INFO, tuple(release.get(label, "") for label in Os.INFO.labels), 1
    if (number := re.match(r"[0-9]{1,20}(\.[0-9]+)?", release.get("version_id", ""))) and float(number[0]):
        yield Os.VERSION, tuple(release.get(label, "") for label in Os.VERSION.labels), float(number[0])
    with suppress(ValueError):
        end = datetime.fromisoformat(release.get("support_end", ""))
        yield Os.SUPPORT_END, (), end.replace(tzinfo=timezone.utc).timestamp()


def collect_selinux(sys: Path, root: Path) -> Iterator[Sample]:
    mode = read_int(f"{sys}/fs/selinux/enforce")
    if os.access(f"{sys}/fs", os.F_OK):  # without a /sys, nothing says that it is off
        yield Selinux.ENABLED, (), mode is not None
    if mode is not None:
        yield Selinux.CURRENT, (), mode
        if configured := parse_assignments(_read_under(root, "etc/selinux/config")).get("selinux"):
            yield Selinux.CONFIGURED, (), _SELINUX_MODES.get(configured, -1)
