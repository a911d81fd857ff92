import pytest

from rigvitals.gpu.nvidia.cuda_order import cuda_order, visible_uuids
from rigvitals.gpu.nvidia.protocol import Report

A, B, C = "GPU-aaaa1111-0000", "GPU-aaaa2222-0000", "GPU-cccc3333-0000"
SLICES = {("gpu_mig_info", "1", "3g.40gb", "0", "MIG-1111"): 1, ("gpu_mig_info", "2", "3g.40gb", "0", "MIG-2222"): 1}


def card(slot, uuid, capability="9.0", readings=None):
    return Report(slot, 0, 0, uuid, {"compute_capability": capability} if capability else {}, readings or {})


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
    cards = [card(2, C, readings=SLICES), card(0, A), card(1, B)]
    assert visible_uuids({"CUDA_VISIBLE_DEVICES": setting}, cards) == expected


def test_without_the_variable_nothing_is_chosen():
    assert visible_uuids({}, [card(0, A)]) is None


def test_newer_cards_come_first_unless_the_order_is_by_bus():
    cards = [card(0, A, "8.6"), card(1, B, "12.0"), card(2, C, "8.6")]
    assert [report.uuid for report in cuda_order({}, cards)] == [B, A, C]
    assert [report.uuid for report in cuda_order({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, cards)] == [A, B, C]


def test_a_card_that_does_not_tell_its_generation_keeps_its_place():
    assert [report.uuid for report in cuda_order({}, [card(0, A, None), card(1, B)])] == [A, B]
