import pytest

from rigvitals.gpu.reading import GpuReading
from rigvitals.gpu.uuid_file import UuidFile


def gpus(*uuids):
    return [GpuReading(index, uuid) for index, uuid in enumerate(uuids)]


@pytest.mark.parametrize(
    ("boot", "now", "recalled"),
    [
        ("same", ("a", "", "c"), {1: "b"}),
        ("same", ("", "", ""), {0: "a", 1: "b", 2: "c"}),
        ("same", ("a", ""), {}),  # which of the two has gone is not known
        ("same", ("b", "", "c"), {}),
        ("next", ("a", "", "c"), {}),  # the card may have been replaced
    ],
)
def test_a_uuid_is_recalled_only_where_it_is_certain(tmp_path, boot, now, recalled):
    UuidFile(tmp_path, "same").save(gpus("a", "b", "c"))
    assert UuidFile(tmp_path, boot).recall(gpus(*now)) == recalled


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "boot_id": "x", "uuids": {"0": 7}}', '{"version": 2}'])
def test_a_damaged_file_is_written_anew_and_a_later_version_is_left_alone(tmp_path, text):
    (tmp_path / "gpu-uuids.json").write_text(text)
    file = UuidFile(tmp_path, "x")
    assert (file.recall(gpus("")), file.save(gpus("a"))) == ({}, None)
    assert UuidFile(tmp_path, "x").recall(gpus("")) == ({} if "2" in text else {0: "a"})
