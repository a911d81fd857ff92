import pytest

from tests.autoscale.support import QUICK, check_rules, make_policy


@pytest.fixture
def check(tmp_path):
    """Holds a policy's rules to what is expected. Evaluations are a minute apart, so their numbers are minutes."""

    def run(series, expected, alerts=(), **changes):
        check_rules(tmp_path, make_policy(tmp_path, **QUICK | changes), series, expected, alerts)

    return run
