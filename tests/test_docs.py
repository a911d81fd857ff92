"""Whatever the docs repeat of the source is held to it."""

import ast
import re
import shlex
import subprocess
import sys

import pytest

from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.cli import COMMANDS
from rigvitals.daemon.node_flags import read_flags
from rigvitals.gpu.xids import XID_ACTIONS
from rigvitals.recording import rows
from rigvitals.recording.summary import Summary
from rigvitals.system.problems import REASONS
from scripts.reference import DOCS, parser_of, rewritten
from tests.support.driver import hopper

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
_TIME, _NO_ENERGY = r"\d\.\d+ seconds a step\n", "no GPU energy: no NVIDIA driver"
_ENERGY = r"[1-9]\d*\.\d joules a step"
each_example = pytest.mark.parametrize(
    ("page", "call", "with_gpu", "without"),
    [
        ("README.md", "StepMeter(", _TIME + _ENERGY, _TIME + _NO_ENERGY),
        ("docs/training.md", "StepMeter(", _TIME + _ENERGY, _TIME + _NO_ENERGY),
        ("docs/training.md", "snapshot(", "'gpu0/power_watts': 300", "'host/memory_used_bytes'"),
    ],
    ids=["readme", "step meter", "snapshot"],
)


@each_page
def test_generated_parts_are_current(page):
    assert page.read_text() == rewritten(page.read_text()), "run `make docs`"


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_commands_exist_with_those_flags(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    for target in re.findall(r"^make ([\w-]+)", blocks, re.MULTILINE):
        assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for line in re.findall(r"^(?:srun )?rigvitals ([\w-][^|>\n]*)", blocks, re.MULTILINE):
        if line.startswith("--version") or "--help" in line:
            continue
        words = shlex.split(line, comments=True)
        name, *rest = ["serve", *words] if words[0].startswith("--") else words
        assert name in COMMANDS
        parser_of(name).parse_args(read_flags(rest, False)[1] if name in ("serve", "doctor") else rest)


def printed_by_example(page, call, folder):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (example,) = [block for block in blocks if call in block]
    done = subprocess.run([sys.executable, "-c", example], cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_example
def test_an_example_runs_as_pasted_with_a_gpu(driver, tmp_path, monkeypatch, page, call, with_gpu, without):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    driver.install(hopper())
    assert re.search(with_gpu, printed_by_example(page, call, tmp_path))


@each_example
def test_an_example_runs_as_pasted_with_no_driver(tmp_path, monkeypatch, page, call, with_gpu, without):
    (tmp_path / "libnvidia-ml.so.1").touch()  # hides a real one, since the loader takes the first file of that name
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert re.search(without, printed_by_example(page, call, tmp_path))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("recording.md", [*rows.TEXTS, *rows.NUMBERS, *Summary().result()]),
        ("bottlenecks.md", [*ADVICE, "waiting", "straggler"]),
    ],
)
def test_every_name_is_described(page, names):
    assert [name for name in names if f"`{name}`" not in (DOCS / page).read_text()] == []


def test_the_messages_in_troubleshooting_are_ones_that_the_source_has():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "exporter").rglob("*.py")]
    source = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    tables = re.findall(r"^\| message \|.*?\n\n", (DOCS / "troubleshooting.md").read_text(), re.DOTALL | re.MULTILINE)
    cells = re.findall(r"^\| (.*?) \|", "".join(tables), re.MULTILINE)
    quoted = [part.strip() for words in re.findall(r"`(.*?)`", "\n".join(cells)) for part in words.split("…")]
    assert quoted
    assert [words for words in quoted if words not in source] == []


def test_the_table_of_xids_is_the_one_in_use():
    documented = {}
    for codes, action in re.findall(r"\| `xid_(\d+`[\d, to]*)[^|]*\| `(\w+)`", (DOCS / "gpu-health.md").read_text()):
        for first, last in re.findall(r"(\d+)(?: to (\d+))?", codes):
            documented |= dict.fromkeys(range(int(first), int(last or first) + 1), action)
    assert documented == XID_ACTIONS


def test_each_reason_of_a_node_has_a_runbook_with_its_usual_action():
    documented = dict(re.findall(r"^\| `(\w+)` \| (`.*?) \|", (DOCS / "node-health.md").read_text(), re.MULTILINE))
    assert documented.keys() == REASONS.keys()
    assert [reason for reason, action in REASONS.items() if f"`{action}`" not in documented[reason]] == []


def test_the_faults_that_are_called_covered_have_tests_and_add_up():
    page = (DOCS / "node-health.md").read_text()
    tests = "".join(path.read_text() for path in (ROOT / "tests/collectors").rglob("test_*.py"))
    table = [(int(count), re.findall(r"`(\w+)`", cell)) for count, cell in re.findall(r"\| (\d+) \| (.*) \|", page)]
    covered = sum(count for count, reasons in table if reasons and all(reason in tests for reason in reasons))
    assert sum(count for count, _ in table) == 298
    assert f"{covered} of them ({covered / 298 * 100:.0f} %)" in page
