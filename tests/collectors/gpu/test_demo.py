import pytest

from tests.support.readings import simulated_gpus
from tests.support.scrapes import collected


def test_the_demo_has_eight_labelled_gpus_whose_readings_agree():
    now = [0.0]
    collector = simulated_gpus(lambda: now[0])
    joules = 1e6
    for _ in range(80):
        now[0] += 5
        scrape = collected(collector)
        joules += 5 * scrape.get("gpu_power_watts", gpu=0)
        assert all(0 <= sample.value <= 1 for sample in scrape.samples if sample.name.endswith("_ratio"))
    assert scrape.get("gpu_energy_joules_total", gpu=0) == pytest.approx(joules)
    assert len(scrape.select("gpu_info", name="Simulated H100 80GB", driver="simulated")) == 8
    assert [gpu for gpu, on in scrape.by("gpu", "gpu_throttled", reason="sw_thermal").items() if on] == ["3"]
    assert [gpu for gpu, healthy in scrape.by("gpu", "gpu_healthy").items() if not healthy] == ["7"]
    assert scrape.get("gpu_xid_errors_total", gpu=7, xid=48) == 2
