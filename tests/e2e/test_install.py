"""Installed outside the checkout, with nothing but the declared dependencies."""

import shutil
import subprocess
import sys

import pytest

from tests.support.driver import hopper
from tests.support.needs import ROOT, program


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_serves(serve, driver, tmp_path, source):
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "exporter", copy / "exporter")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, copy)  # by way of the source archive
        package = next(tmp_path.glob("*.whl"))
    else:
        git = [program("git"), "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            run(*git, *step)
        package = f"git+file://{copy}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "--quiet", package)
    shutil.rmtree(copy)
    (tmp_path / "pynvml.py").write_text("raise SystemExit('the working directory is not on the path')")
    driver.install(hopper())
    daemon = serve("--interval", "500ms", command=[tmp_path / "venv/bin/rigvitals"], cwd=tmp_path)
    assert "node_load1" in daemon.until(lambda s: s.get("gpu_power_watts") == 300).names
