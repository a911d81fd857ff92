"""What heads the live page and `top` when the driver fails or a collector is off."""

import signal

import pytest

from tests.support.driver import hopper
from tests.support.scrapes import eventually


def about_gpus(daemon):
    """The machine that runs the test may have findings of its own, which come after the driver's."""
    findings = daemon.api("now")["status"]["findings"]
    texts = [finding["text"] for finding in findings if any(w in finding["text"].lower() for w in ("gpu", "driver"))]
    assert not texts or texts[0] == findings[0]["text"]
    return texts


@pytest.mark.parametrize(
    ("fault", "count", "words"), [("hang", 1, "does not answer"), ("segv", 2, "crashes"), (15, 2, "fails")]
)
def test_a_driver_that_fails_is_named_once_and_first_and_so_is_its_return(serve, driver, fault, count, words):
    driver.install(*map(hopper, range(count)))
    daemon = serve("--interval", "300ms", "--gpu-timeout", "5s")
    eventually(lambda: sum(gpu["up"] for gpu in daemon.api("now").get("gpus", ())) == count and not about_gpus(daemon))
    driver.set({"fault": fault})
    (text,) = eventually(lambda: about_gpus(daemon))
    assert text.startswith(f"The NVIDIA driver {words}")
    eventually(lambda: any(words in event["text"] for event in daemon.api("history")["events"]))
    driver.set({"fault": None})
    eventually(lambda: "The GPUs answer again." in str(daemon.api("history")["events"]))
    told = [event for event in daemon.api("history")["events"] if "GPU" in event["text"] and event["kind"] != "anomaly"]
    assert [event["kind"] for event in told] == ["problem_began", "problem_ended"]


def test_a_worker_that_is_killed_is_not_the_drivers_crash(serve, driver):
    driver.install(hopper(0))
    daemon = serve("--interval", "300ms")
    daemon.until(lambda scrape: scrape.get("gpu_up"))
    daemon.children()[0].send_signal(signal.SIGKILL)
    (text,) = eventually(lambda: [e["text"] for e in daemon.api("history")["events"] if "signal 9" in e["text"]])
    assert "driver" not in text


def test_a_collector_that_is_off_is_named_with_the_way_to_turn_it_on(serve):
    daemon = serve("--disable", "gpu,workloads")
    view = eventually(lambda: (view := daemon.api("now")).get("status") and view)
    assert view["status"]["summary"] != "All is well"
    assert list(view["collectors_off"]) == ["gpu", "workloads"]
    assert all(f"without --disable {name}" in " ".join(view["status"]["notes"]) for name in ("gpu", "workloads"))
    daemon = serve("--disable", "analysis,gpu")
    for path in ("now", "history", "history/workloads"):
        assert (daemon.request(f"/api/v1/{path}").status, daemon.api(path)["reason"]) == (503, "off")
    assert "without --disable analysis" in daemon.api("now")["error"]
