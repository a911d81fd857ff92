"""Builds the image with buildah, on a Debian root of our own, since a test may count on no image registry."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.needs import ROOT, missing, program

PINS = [ROOT / "deploy/image" / name for name in ("requirements.txt", "build-requirements.txt")]
_CACHE = ROOT / ".tools/image"
_UNUSED_IN_SLIM_IMAGES = ("/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*", "/usr/share/info/*")


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def _cached(name, recipe, make):
    """What `make` puts at the path that it is given. It is kept between runs, for as long as the recipe is the same."""
    path = _CACHE / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}-{name}"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            make(draft := Path(folder, name))
            draft.rename(path)
    return path


def _debian():
    flags = ["--variant=minbase", "--include=python3-venv"]
    flags += [f"--dpkgopt=path-exclude={path}" for path in _UNUSED_IN_SLIM_IMAGES]
    return _cached("debian.tar", flags, lambda path: run(program("mmdebstrap"), *flags, "bookworm", path))


def _wheels():
    """They are fetched out here, where pip knows its index."""
    command = [sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:", "--no-deps"]

    def download(path):
        for pins in PINS:
            run(*command, "--dest", path, "--requirement", pins)

    return _cached("wheels", [pins.read_text() for pins in PINS], download)


def build(folder):
    """The buildah command for a store in this folder, which holds the image `rigvitals`."""
    if os.geteuid():
        missing("needs root, to build in a chroot")
    buildah = [program("buildah"), "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]
    base = run(*buildah, "from", "scratch")
    run(*buildah, "add", base, _debian(), "/")
    run(*buildah, "commit", "--rm", base, "localhost/base")
    (folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    run(*buildah, "build", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base", "--tag=rigvitals",
        f"--volume={_wheels()}:/wheels:ro", f"--volume={folder}/pip.conf:/etc/pip.conf:ro", ROOT)  # fmt: skip
    return buildah
