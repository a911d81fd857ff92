import pytest

from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import Registry


@pytest.fixture
def collector(tmp_path):
    """A collector as the daemon builds it, by default on the empty trees `proc` and `sys` in `tmp_path`."""

    def build(name, **settings):
        flags = {"procfs": tmp_path / "proc", "sysfs": tmp_path / "sys"} | settings
        plans = Registry().plans(load_config(None, {}, {key: str(value) for key, value in flags.items()}))
        return next(plan.collector for plan in plans if plan.name == name)

    return build
