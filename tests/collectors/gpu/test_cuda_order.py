import pytest

from rigvitals.gpu.nvidia.cuda_order import cuda_order, visible_gpus
from rigvitals.gpu.reading import GpuReading, MigInstance
from rigvitals.metrics.catalog.gpu import GpuInfo

A, B, C = "GPU-aaaa1111-0000", "GPU-aaaa2222-0000", "GPU-cccc3333-0000"
SLICES = (MigInstance(1, "3g.40gb", {"MIG-1111": "0"}, {}), MigInstance(2, "3g.40gb", {"MIG-2222": "0"}, {}))


def card(index, uuid, capability="9.0", instances=()):
    return GpuReading(index, uuid, info=GpuInfo(compute_capability=capability or ""), instances=instances)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("2,0", [C, A]),
        (" 1 , 2", [B, C]),
        ("", []),
        ("-1", []),
        ("0,2,-1,1", [A, C]),  # the example in NVIDIA's programming guide
        ("1,7,0", [B]),
        ("0,0", []),
        (f"{B},0", [B, A]),
        ("GPU-c,GPU-aaaa2", [C, B]),
        ("GPU-aaaa", []),
        ("GPU-", []),
        ("MIG-2222", [C]),
        ("MIG-1111,MIG-2222", [C, C]),
        (f"MIG-{C}/1/0", [C]),
        ("NoDevFiles", []),
        ("²", []),
    ],
)
def test_the_variable_is_read_as_cuda_reads_it(setting, expected):
    cards = [card(2, C, instances=SLICES), card(0, A), card(1, B)]
    assert [gpu.uuid for gpu in visible_gpus({"CUDA_VISIBLE_DEVICES": setting}, cards)] == expected


def test_without_the_variable_nothing_is_chosen():
    assert visible_gpus({}, [card(0, A)]) is None


def test_newer_cards_come_first_unless_the_order_is_by_bus():
    cards = [card(0, A, "8.6"), card(1, B, "12.0"), card(2, C, "8.6")]
    assert [gpu.uuid for gpu in cuda_order({}, cards)] == [B, A, C]
    assert [gpu.uuid for gpu in cuda_order({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, cards)] == [A, B, C]


def test_a_card_that_does_not_tell_its_generation_keeps_its_place():
    assert [gpu.uuid for gpu in cuda_order({}, [card(0, A, None), card(1, B)])] == [A, B]
