"""On a clock of the test's own, so that nothing here depends on the machine's speed."""

import asyncio
import logging
import threading

import pytest

from rigvitals.collectors import Result
from rigvitals.daemon.scheduler import Plan, Scheduler
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.encoding import Format
from rigvitals.metrics.model import Gauge
from tests.support.scrapes import Scrape, eventually


class Probe:
    """A collector that gives the number of its round."""

    def __init__(self, name):
        self.metric, self.rounds, self.error, self.closed = Gauge(name, "Rounds."), 0, None, False
        self.free = threading.Event()
        self.free.set()

    def __call__(self):
        self.rounds += 1
        self.free.wait()
        if isinstance(self.error, Exception):
            raise self.error
        return Result([(self.metric, (), self.rounds)], [self.error] if self.error else [], self.rounds)

    def close(self):
        self.closed = True


class Bench:
    def __init__(self):
        self.now, self.loop = 0, asyncio.new_event_loop()
        self.a, self.b = Probe("a"), Probe("b")
        self.before = set(threading.enumerate())

    def start(self, after=()):
        async def make():
            scheduler = Scheduler(lambda: self.now)
            scheduler.replace([Plan("a", self.a, 5, 3), Plan("b", self.b, 10, 3, after)])
            return scheduler

        self.scheduler = self.loop.run_until_complete(make())
        return self.at(0)

    def at(self, now):
        self.tick(now)
        return self.scrape()

    def tick(self, now):
        async def settle():
            self.scheduler.tick()
            jobs = self.scheduler._jobs.values()
            while self.scheduler._going_on or any(
                job.running_since is not None and job.plan.collector.free.is_set() for job in jobs
            ):
                await asyncio.sleep(0.001)

        self.now = now
        self.loop.run_until_complete(settle())

    def scrape(self):
        return Scrape(self.scheduler.snapshot().body(Format.TEXT).decode())


@pytest.fixture
def bench(caplog):
    caplog.set_level(logging.INFO, "rigvitals")
    bench = Bench()
    yield bench
    bench.a.free.set()
    bench.loop.run_until_complete(bench.scheduler.close(within_s=5))
    bench.loop.close()
    assert bench.a.closed


def test_rounds_keep_to_the_grid_and_missed_ones_are_not_made_up_for(bench):
    bench.start()
    rounds = [(s.get("a"), s.get("b")) for s in map(bench.at, (4.9, 6.5, 9.9, 10, 1003, 1004, 1005))]
    assert rounds == [(1, 1), (2, 1), (2, 1), (3, 2), (4, 3), (4, 3), (5, 3)]


def test_a_stuck_call_is_not_started_again_and_its_samples_are_withdrawn(bench):
    bench.start()
    bench.a.free.clear()
    bench.at(5)
    late = bench.at(8)
    assert (late.get("a"), late.by("collector", "rigvitals_collector_up")) == (1, {"a": 0, "b": 1})
    stale = [bench.at(now) for now in (10, 15.1, 20)][1]
    assert (stale.get("a"), stale.get("b")) == (None, 2)
    assert (bench.a.rounds, bench.scheduler.reading("a")) == (2, None)
    bench.a.free.set()
    assert bench.at(21).get("a") is None, "an answer after the deadline is of unknown age"
    assert bench.at(25).get("a") == 3


def test_a_collector_follows_the_one_that_it_builds_on_but_not_past_its_deadline(bench):
    bench.a.free.clear()
    bench.start(after=("a",))
    assert [bench.at(now).get("b") for now in (2.9, 3, 10)] == [None, 1, 2]


def test_a_scrape_after_a_long_stop_gets_nothing_stale(bench):
    bench.start()
    bench.now = 100
    assert bench.scrape().names == {
        f"rigvitals_{n}" for n in ("build_info", "collector_up", "collector_duration_seconds")
    }
    assert not bench.scheduler.alive


def test_readiness_waits_for_the_first_round_but_not_past_the_deadline(bench):
    bench.a.free.clear()
    bench.start()
    assert not bench.scheduler.ready.is_set()
    bench.at(3)
    assert bench.scheduler.ready.is_set()


@pytest.mark.parametrize(
    ("error", "value", "up"),
    [
        (KeyError("cause"), None, 0),
        (Failure(Cause.UNREADABLE, "cause"), 200, 0),
        (Failure(Cause.ABSENT, "cause"), 200, 1),
    ],
)
def test_a_repeating_error_is_logged_once(bench, caplog, error, value, up):
    bench.start()
    bench.a.error = error
    scrape = [bench.at(now) for now in range(5, 1000, 5)][-1]
    assert (scrape.get("a"), scrape.get("rigvitals_collector_up", collector="a")) == (value, up)
    assert caplog.text.count("cause") == 1


def test_a_bug_is_logged_once_with_its_traceback_though_it_comes_and_goes_in_other_words(bench, caplog):
    bench.start()
    for now in range(5, 1000, 5):
        bench.a.error = KeyError(now) if now % 2 else None
        assert bench.at(now).get("rigvitals_collector_up", collector="a") == (not bench.a.error)
    assert caplog.text.count("Traceback") == caplog.text.count("raise self.error") == 1


def test_a_reload_keeps_a_collector_that_stays_and_closes_one_that_goes(bench):
    bench.start()
    bench.scheduler.replace([Plan("a", bench.a, 5, 3)])
    assert (bench.at(1).get("a"), bench.scrape().get("b")) == (1, None)
    bench.scheduler._closers[0].join()
    assert (bench.a.closed, bench.b.closed) == (False, True)


def test_a_stuck_collector_holds_up_no_other_and_threads_do_not_pile_up(bench):
    bench.start()
    bench.a.free.clear()
    assert [bench.at(now).get("b") for now in range(10, 310, 10)] == list(range(2, 32))
    eventually(lambda: sum(thread.name == "collectors" for thread in set(threading.enumerate()) - bench.before) == 2)


def test_a_scrape_early_in_a_round_gets_the_last_whole_one_but_a_slow_collector_keeps_no_news_back(bench):
    def scrape_at(now):
        bench.at(now)
        scrape = Scrape(bench.scheduler.scrape(Format.TEXT, False).decode())
        return scrape.get("a"), scrape.get("b")

    bench.start()
    assert scrape_at(5) == (2, 1)
    bench.a.free.clear()
    assert [scrape_at(now) for now in (10, 10.2)] == [(2, 1), (2, 2)]


def test_only_the_round_before_a_scrape_is_encoded_and_an_early_scrape_still_gets_the_news(bench):
    def scrape_at(now):
        bench.now = now
        return Scrape(bench.scheduler.scrape(Format.TEXT, False).decode()).get("a")

    def is_encoded_at(now):
        bench.tick(now)
        return bench.scheduler.snapshot().ready_body(Format.TEXT, False) is not None

    bench.start()
    assert scrape_at(2) == 1
    assert [is_encoded_at(now) for now in (5, 10, 15)] == [False] * 3
    assert scrape_at(17) == 4
    assert [is_encoded_at(now) for now in (20, 25, 30, 35)] == [False, False, True, False]
    assert scrape_at(36) == 8


def test_a_collector_that_node_exporter_has_is_reported_under_its_name_for_it_too(bench):
    bench.start()
    bench.a.error = Failure(Cause.UNREADABLE, "cause")
    probes = {"cpu": bench.a, "process_counts": bench.b, "gpu": Probe("c")}
    bench.scheduler.replace([Plan(name, probe, 5, 3) for name, probe in probes.items()])
    scrape = bench.at(1)
    assert scrape.by("collector", "node_scrape_collector_success") == {"cpu": 0, "processes": 1}
    assert scrape.by("collector", "node_scrape_collector_duration_seconds").keys() == {"cpu", "processes"}
