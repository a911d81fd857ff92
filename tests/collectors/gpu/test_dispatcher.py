"""How often the worker wakes, and wakes its parent. tests/e2e/test_awkward_driver.py has the calls that are slow."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from rigvitals.gpu.nvidia.worker import dispatcher, outbox
from rigvitals.gpu.reading import GpuReading
from tests.support.driver import hopper
from tests.support.scrapes import eventually, write_tree


@pytest.fixture
def gpus(monkeypatch):
    """Gives a dispatcher with three GPUs and a thread at work, and the list of what it does."""
    stopping, done = threading.Event(), []
    monkeypatch.setattr(dispatcher, "stopping", stopping)
    monkeypatch.setattr(dispatcher.turns, "set_alarm", lambda *_: None)

    @contextmanager
    def start(pause_s=None, asked=()):
        def slot(index):
            return SimpleNamespace(serve=lambda asked: done.append((index, asked)), pause_s=lambda: pause_s)

        served = dispatcher.Dispatcher(pytest.fail, lambda: done.append("sent"))
        for index in range(3):
            served.add(index, slot(index))
        served.ask(*asked)
        (thread := threading.Thread(target=served.work)).start()
        try:
            yield served, done
        finally:
            stopping.set()
            served.ask()
            thread.join()

    return start


def test_one_thread_reads_every_gpu_and_then_sends_once(gpus):
    with gpus() as (served, done):
        served.ask(2, 0, 1)
        eventually(lambda: "sent" in done)
    assert done == [(2, True), (0, True), (1, True), "sent"]


def test_sampling_without_a_pause_does_not_keep_a_round_back(gpus):
    with gpus(pause_s=1e-9, asked=range(3)) as (served, done):
        eventually(lambda: {(index, False) for index in range(3)} <= set(done))
        served.ask(0, 1, 2)
        eventually(lambda: done.count("sent") == 2)
    assert [done.count((index, True)) for index in range(3)] == [2, 2, 2]


@pytest.fixture
def box(monkeypatch):
    """An outbox, and the indices of the GPUs in each thing that it has sent."""
    sent = []
    monkeypatch.setattr(outbox, "frame", lambda *messages: [getattr(m, "index", m) for m in messages])
    return outbox.Outbox(SimpleNamespace(sendall=sent.append)), sent


def test_first_readings_go_at_once_and_later_ones_together_ahead_of_any_other_message(box):
    box, sent = box
    for taken_s in (0, 5):
        for index in range(3):
            box.hold(GpuReading(index, taken_s=taken_s))
    box.send(79)
    box.send()
    assert sent == [[0], [1], [2], [0, 1, 2, 79]]


def test_a_slow_round_keeps_no_reading_back_for_more_than_a_second_of_readings(box):
    box, sent = box
    for index, taken_s in [*enumerate([0] * 4), *enumerate([5, 5.6, 6.2, 6.8])]:
        box.hold(GpuReading(index, taken_s=taken_s))
    assert sent[4:] == [[0, 1, 2]]


@pytest.mark.parametrize("first", ["", "signal.pthread_sigmask(signal.SIG_SETMASK, []), "], ids=["plain", "no mask"])
def test_the_alarm_of_a_slow_call_does_not_end_a_worker_that_has_an_agents_thread(
    rig, driver, tmp_path, monkeypatch, first
):
    agent = f"import signal, threading, time\nthreading.Thread(target=lambda: ({first}time.sleep(99))).start()\n"
    monkeypatch.setenv("PYTHONPATH", str(write_tree(tmp_path / "site", {"sitecustomize.py": agent})))
    gpus = rig(hopper(0))
    driver.set({"init_ms": 300})
    assert gpus.until(lambda scrape: scrape.get("gpu_up") or "ended" in scrape.said).get("gpu_up") == 1
