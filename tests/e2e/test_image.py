"""The Dockerfile, its pins, and the image that they make."""

import json
import os
import re
import sysconfig
from importlib.metadata import requires

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.driver import hopper
from tests.support.image import PINS, build, run
from tests.support.needs import ROOT, program


def test_the_dockerfile_passes_hadolint(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    assert run(program("hadolint"), "--failure-threshold=style", ROOT / "Dockerfile") == ""


def test_every_dependency_is_pinned_to_a_version_that_the_project_allows():
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+) \\\n +--hash=", PINS[0].read_text()))
    needs = [need for need in map(Requirement, requires("rigvitals")) if "extra" not in str(need.marker)]
    assert needs
    for need in needs:
        assert canonicalize_name(need.name) in pins, f"run deploy/image/pin for {need.name}"
        assert pins[canonicalize_name(need.name)] in need.specifier


@pytest.mark.parametrize("pins", PINS, ids=lambda path: path.name)
def test_the_pins_name_no_index(pins):
    assert not re.search(r"://|--(extra-)?index|--find-links", pins.read_text())


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_image_is_small_and_serves_gpu_metrics_without_root(driver, driver_library, serve, tmp_path):
    buildah = build(tmp_path)
    run(*buildah, "push", "rigvitals", f"oci:{tmp_path}/oci")
    compressed_bytes = sum(blob.stat().st_size for blob in (tmp_path / "oci/blobs/sha256").iterdir())
    print(f"compressed: {compressed_bytes / 1e6:.1f} MB")
    assert compressed_bytes < 80e6

    settings = json.loads(run(*buildah, "inspect", "--type=image", "rigvitals"))["OCIv1"]["config"]
    assert settings["Cmd"] == ["serve"]
    assert "RIGVITALS_DEFAULT_LISTEN=:9484" in settings["Env"]
    container = run(*buildah, "from", "--pull-never", "rigvitals")
    inside = [*buildah, "run", "--isolation=chroot"]
    assert run(*inside, container, "sh", "-c", "command -v cc gcc pip hatchling || true") == ""

    driver.install(hopper())
    driver_library.chmod(0o755)
    inside += [f"--volume={driver_library}:/driver:ro", f"--volume={driver.path}:/scenario:ro"]
    inside += ["--env=LD_LIBRARY_PATH=/driver", "--env=RIGVITALS_SCENARIO=/scenario"]
    daemon = serve("--interval", "500ms", command=[*inside, container, *settings["Entrypoint"]])
    ours = [process for process in daemon.children() if process.cmdline()[0].startswith("/opt/rigvitals/")]
    try:
        assert "node_load1" in daemon.until(lambda scrape: scrape.get("gpu_power_watts") == 300).names
        assert {process.uids().effective for process in ours} == {65532}
    finally:  # buildah does not pass a signal on
        for process in ours[:1]:
            process.terminate()
        psutil.wait_procs(ours, timeout=10)
