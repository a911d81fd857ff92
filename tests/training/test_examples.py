import re
import sys

import pytest

from tests.support.driver import hopper
from tests.support.needs import ROOT
from tests.training.support import need, run

EXAMPLES = {  # what each needs, and what it prints
    "snapshot.py": ((), r"GPU 0: 80 % busy, 300 W"),
    "step_meter.py": ((), r"\d+\.\d\d J a step, within \d+%"),
    "lightning_vitals.py": (("lightning",), r"memory grows in: validation"),
    "huggingface_vitals.py": (("transformers", "accelerate"), r"step 20: [\d.]+ steps a second, \d+% of the time"),
    "xgboost_vitals.py": (("xgboost",), r"rank 0, round 9: .* 300 W"),
    "dask_vitals.py": (
        ("xgboost", "distributed", "pandas", "pyarrow"),
        r"(?s)rank 0, round 9: .*workers: 2 \|.* 300 W",
    ),
}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_the_example_runs(driver, tmp_path, name):
    packages, expected = EXAMPLES[name]
    need(*packages)
    driver.install(hopper())
    done = run([sys.executable, ROOT / "examples" / name], cwd=tmp_path)
    assert re.search(expected, done.stderr + done.stdout)
