"""Interrupts, by source and CPU."""

from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import needs
from rigvitals.collectors.host.patterns import Filter
from rigvitals.metrics.catalog.node_optional import Interrupts as m
from rigvitals.metrics.model import Sample
from rigvitals.system.files import read_text, whole_numbers


@needs("interrupts")
def collect(proc: Path, names: Filter) -> Iterator[Sample]:
    """The filter is given `type;info;devices`."""
    header, *lines = read_text(proc / "interrupts").split("\n")
    cpus = [word.removeprefix("CPU") for word in header.split()]  # an offline CPU has no column
    for line in lines:
        name, _, rest = line.partition(":")  # on arm64 no space need follow
        name, words = name.strip(), rest.split()
        if not (about := words[len(cpus) :]):  # ERR and MIS have one count for all CPUs
            continue
        source = (name, about[0], " ".join(about[1:])) if name.isdigit() else (name, " ".join(about), "")
        if names.admits(";".join(source)):
            for cpu, count in zip(cpus, whole_numbers(words[: len(cpus)], "interrupts"), strict=True):
                yield m.TOTAL, (cpu, *source), count
