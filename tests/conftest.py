import itertools
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support import driver as stand_in
from tests.support.programs import Daemon

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def driver_library(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(driver_library, tmp_path, monkeypatch):
    """A stand-in driver with no GPU yet, which every process started by the test will find."""
    scenario = stand_in.Driver(driver_library, tmp_path)
    for name, value in scenario.environment.items():
        monkeypatch.setenv(name, value)
    return scenario


@pytest.fixture
def serve(tmp_path):
    """Starts `rigvitals serve` with the given flags, and waits until it is ready."""
    numbers = itertools.count()
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Daemon(tmp_path / f"daemon{next(numbers)}.log", *flags, **options)
        )
