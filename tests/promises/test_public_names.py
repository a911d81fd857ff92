"""Whatever a release offered is still there. Each folder here is named after a released commit, and never changes."""

from pathlib import Path

import pytest

from tests.promises.public_names import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_every_released_name_is_still_there(kind):
    lines = [line for path in Path(__file__).parent.glob("*/names.txt") for line in path.read_text().splitlines()]
    released = {line.removeprefix(f"{kind}: ") for line in lines if line.startswith(f"{kind}: ")}
    assert released
    assert sorted(released - set(KINDS[kind]())) == []
