"""Outside programs and data. Whoever lacks one sees a skip, but for a CI that has the data sets: that one fails."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(reason):
    if os.environ.get("CI") and (ROOT.parent / "shared").exists():
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    path = os.pathsep.join([str(ROOT / ".tools/usr/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(f"needs {name}: install it, or run `make tools`")


def shared_data(name):
    path = ROOT.parent / "shared/data" / name
    return path if path.exists() else missing(f"needs the data set ../shared/data/{name}")
