import json
import os
import time

import pytest

from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import Registry


@pytest.fixture
def collector(tmp_path):
    """A collector as the daemon builds it, by default on the empty trees `proc` and `sys` in `tmp_path`."""

    def build(name, patterns=None, **settings):
        flags = {"procfs": tmp_path / "proc", "sysfs": tmp_path / "sys"} | settings
        if file := patterns and tmp_path / "patterns.yaml":
            file.write_text(json.dumps({"patterns": patterns}))
        plans = Registry().plans(load_config(file, {}, {key: str(value) for key, value in flags.items()}))
        return next(plan.collector for plan in plans if plan.name == name)

    return build


@pytest.fixture
def wait(monkeypatch):
    """Stops the monotonic clock, and moves it on by so many seconds at each call."""
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are opened from now on."""
    names, real = [], os.open
    monkeypatch.setattr(
        os, "open", lambda path, *rest, **more: names.append(os.path.basename(path)) or real(path, *rest, **more)
    )
    return names
