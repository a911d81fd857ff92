"""Each parser under atheris for a bounded time. A find belongs in test_fuzz_finds.py, once its kind is fixed."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from tests.slow.fuzz_targets import TARGETS
from tests.support.needs import ROOT, missing

SECONDS = int(os.environ.get("FUZZ_SECONDS", 20))
SEED = int(os.environ.get("FUZZ_SEED", 1))


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_parser(name, tmp_path):
    if not importlib.util.find_spec("atheris"):
        missing("needs atheris: pip install '.[fuzz]'")
    flags = [f"-max_total_time={SECONDS}", f"-seed={SEED}", "-timeout=60", "-rss_limit_mb=1024"]
    command = [sys.executable, "-m", "tests.slow.fuzz", name, tmp_path, *flags]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    finds = [path.read_bytes() for path in tmp_path.glob("*-*")]
    assert (done.returncode, finds) == (0, []), done.stdout[-6000:]
    runs = int(re.search(r"number_of_executed_units: (\d+)", done.stdout)[1])
    print(f"{name}: {runs} inputs")
    assert runs > 2 * len(TARGETS[name].seeds())
