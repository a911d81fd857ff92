import importlib
import importlib.util
import subprocess
import sys
import textwrap
import time

from rigvitals.collectors.textfile import TextfileCollector
from tests.support.needs import missing
from tests.support.scrapes import collected, eventually


def need(*packages):
    for package in packages:
        if importlib.util.find_spec(package) is None:
            missing(f"needs {package}: run `make frameworks`")


def framework(name):
    """Imported by the test that needs it, so that collecting the tests stays quick."""
    need(name.partition(".")[0])
    return importlib.import_module(name)


def python(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def run(command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == status, done.stderr[-4000:]
    return done


def take_steps(meter, step_s=0.0):
    while not meter.is_done:
        with meter.step():
            time.sleep(step_s)
    return meter


def published(folder, check=lambda _: True):
    """What the daemon's collector makes of the folder, once `check` holds of it."""
    return eventually(lambda: check(scrape := collected(TextfileCollector(folder, "gpu_up"))) and scrape)
