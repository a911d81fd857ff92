"""Runs each collector on its own grid, and alone decides what is fresh, healthy and logged."""

import asyncio
import logging
import math
import platform
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from rigvitals import __version__
from rigvitals.collectors import Collector, Result, run_once
from rigvitals.daemon.node_collectors import OURS
from rigvitals.daemon.runners import Runners, Task
from rigvitals.daemon.scrape_rhythm import ScrapeRhythm
from rigvitals.failures import Cause, Effect, Failure
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.encoding import Format
from rigvitals.metrics.model import Sample
from rigvitals.metrics.snapshot import Batch, Snapshot
from rigvitals.once import Once
from rigvitals.ui.failures import describe

FRESH_INTERVALS = 3
_SAY_AGAIN_AFTER_S = 300  # a failure that comes and goes is logged no more often than this
_MAX_SELECTIONS = 16
_BRIEF_ROUND_S = 0.1  # for this long into a round, a scrape gets the reply from before it
_VERSIONS = (__version__, platform.python_version())
_NODE_NAMES = {ours: (theirs,) for theirs, ours in OURS.items()}

_LEVELS = {Effect.DOWN: logging.WARNING, Effect.PARTIAL: logging.WARNING}

log = logging.getLogger("rigvitals")


class Plan(NamedTuple):
    name: str
    collector: Collector
    interval_s: float
    timeout_s: float
    after: tuple[str, ...] = ()  # collectors whose round, if it began in the same tick, is waited for


class _Job:
    """Its state belongs to the event loop, but a runner may hand in a round, and start the jobs that waited for it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.due = -math.inf
        self.asked: float | None = None  # from when a round is due until it starts
        self.running_since: float | None = None
        self.handed_in: Result | None = None  # from the end of a round until the loop has judged it
        self.batch = Batch()
        self.fresh_until = math.inf
        self.duration_s: float | None = None
        self.up: bool | None = None  # None before the first round is over
        self.result = Result()  # whose samples and reading stand until they are stale, even if the next round is late
        self.standing: set[Failure | str] = set()  # logged, and true ever since
        self.once, self.bugs = Once(_SAY_AGAIN_AFTER_S), Once()

    def is_under_way(self, since: float, now: float) -> bool:
        started = None if self.handed_in else self.running_since
        return self.asked is not None or (started is not None and since <= started > now - self.plan.timeout_s)

    def stop(self) -> threading.Thread:
        """Closing may take time, and the collector may be stuck."""
        closer = threading.Thread(target=getattr(self.plan.collector, "close", None), daemon=True)
        closer.start()
        return closer


class Scheduler:
    """To be made and used on a running event loop."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._loop = asyncio.get_running_loop()
        self._runners = Runners(self._loop)
        self._clock = clock
        self._origin = clock()
        self._jobs: dict[str, _Job] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._wake_at = -math.inf
        self._going_on = False
        self._starting = threading.Lock()  # for `_asked`, and each job's `asked`
        self._asked: list[_Job] = []
        self._rhythms: dict[tuple[Format, bool], ScrapeRhythm] = {}
        self._snapshots: dict[frozenset[str] | None, Snapshot] = {}
        self._before_round: tuple[float, Snapshot] | None = None
        self._status = Batch()
        self._closers: list[threading.Thread] = []
        self.ready = asyncio.Event()

    @property
    def names(self) -> Collection[str]:
        return self._jobs.keys()

    @property
    def alive(self) -> bool:
        return self._timer is not None and self._clock() < self._wake_at + 10

    def replace(self, plans: Iterable[Plan]) -> None:
        old, jobs = dict(self._jobs), {}
        for plan in plans:
            job = old.get(plan.name)
            if job and job.plan.collector is plan.collector:
                job.due = job.due if job.plan == plan else -math.inf
                job.plan = plan
                del old[plan.name]
            else:
                replaced, job = job, _Job(plan)
                if replaced:  # no gap in the scrapes until the new collector's first round
                    job.batch, job.fresh_until = replaced.batch, replaced.fresh_until
                    job.up, job.result = replaced.up, replaced.result
            jobs[plan.name] = job
        self._jobs = jobs
        self._closers = [*filter(threading.Thread.is_alive, self._closers), *map(_Job.stop, old.values())]
        self._snapshots.clear()
        self.tick()

    def tick(self) -> None:
        """Starts what is due. The grid does not drift, and rounds that were missed are not made up for."""
        now = self._clock()
        self._review(now)
        wake_at = now + 3600
        with self._starting:
            self._ask_due(now)
        self._runners.start(self._take_asked())
        for job in self._jobs.values():
            wake_at = min(wake_at, job.due)
            began = job.asked if job.running_since is None else job.running_since
            if began is not None:  # to see whether it has met its deadline
                deadline = (now if job.running_since is None else began) + job.plan.timeout_s
                wake_at = min(wake_at, deadline if deadline > now else wake_at)
        if self._timer:
            self._timer.cancel()
        self._wake_at, self._timer = wake_at, self._loop.call_later(wake_at - now, self.tick)

    def results(self) -> dict[str, Result]:
        self._review(self._clock())
        return {name: job.result for name, job in self._jobs.items()}

    def reading(self, name: str) -> Any:
        """Return that collector's reading, or None unless it is fresh. Any thread may call this."""
        job = self._jobs.get(name)
        return (job.handed_in or job.result).reading if job else None

    def result(self, name: str) -> Result | None:
        """Return None unless that collector is enabled and has had a round. Any thread may call this."""
        job = self._jobs.get(name)
        return (job.handed_in or (None if job.up is None else job.result)) if job else None

    def snapshot(self, names: frozenset[str] | None = None) -> Snapshot:
        """What is fresh now, of all collectors or of some. It reads nothing and waits for nothing."""
        self._review(self._clock())
        if names not in self._snapshots:
            if len(self._snapshots) >= _MAX_SELECTIONS:
                self._snapshots.clear()
            jobs = [job for name, job in self._jobs.items() if names is None or name in names]
            self._status = Batch(list(_status(jobs)), self._status)
            self._snapshots[names] = Snapshot({job.plan.name: job.batch for job in jobs} | {"": self._status})
        return self._snapshots[names]

    def scrape(self, format: Format, gzip: bool, names: frozenset[str] | None = None) -> bytes:
        if names is None:
            now = self._clock()
            if rhythm := self._rhythms.get((format, gzip)):
                rhythm.see(now)
            else:
                self._rhythms[format, gzip] = ScrapeRhythm(now)
            began, before = self._before_round or (now, None)
            if before and now < began + _BRIEF_ROUND_S and (body := before.ready_body(format, gzip)):
                return body
        return self.snapshot(names).body(format, gzip)

    async def close(self, within_s: float) -> None:
        self.replace(())
        self._runners.close()
        if self._timer:
            self._timer.cancel()
        self._timer = None
        deadline = time.monotonic() + within_s
        while any(closer.is_alive() for closer in self._closers) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _ask_due(self, now: float) -> None:
        soon = now + 0.001  # a timer may fire a hair early
        for job in self._jobs.values():
            if job.due <= soon:
                interval = job.plan.interval_s
                job.due = self._origin + ((soon - self._origin) // interval + 1) * interval
                if job.running_since is None and job.asked is None:
                    job.asked = now
                    self._asked.append(job)
                    self._before_round = (now, self._snapshots[None]) if None in self._snapshots else None

    def _take_asked(self) -> list[Task]:
        """A job waits for those before it, but never past their deadline or its own next round.

        The quickest go first, so that one which is always slow needs no second thread.
        """
        with self._starting:
            asked, self._asked, started = self._asked, [], []
            now = self._clock()  # under the lock, so that no job starts before it was asked for
            for job in asked:
                if job.plan.after and self._must_wait(job, now):
                    self._asked.append(job)
                else:
                    job.asked, job.running_since = None, now
                    started.append(job)
        return [partial(self._run, job, now) for job in sorted(started, key=lambda job: job.duration_s or 0)]

    def _must_wait(self, job: _Job, now: float) -> bool:
        if job.asked is None or now >= job.asked + 0.9 * job.plan.interval_s:
            return False
        return any(other.is_under_way(job.asked, now) for other in map(self._jobs.get, job.plan.after) if other)

    def _run(self, job: _Job, started_s: float) -> Callable[[], None]:
        """Off the loop, which need not wake between a collector and those that build on it."""
        began = self._clock()
        result = run_once(job.plan.collector) if self._jobs.get(job.plan.name) is job else Result()
        now = self._clock()
        if now - started_s > job.plan.timeout_s:  # nobody knows when these samples were true
            result = Result(failures=[_late(job)])
        job.handed_in = result
        if self._asked and not self._runners.has_waiting:  # they would be last in the queue anyway
            self._runners.add(self._take_asked())
        return partial(self._finish, job, result, began, now)

    def _finish(self, job: _Job, result: Result, began: float, now: float) -> None:
        if self._jobs.get(job.plan.name) is not job:
            return
        if result.samples != job.batch.samples:  # or else its text is still good
            job.batch = Batch(result.samples, job.batch)
        job.fresh_until = now + FRESH_INTERVALS * job.plan.interval_s
        self._judge(job, result, now)
        job.duration_s, job.running_since, job.handed_in = now - began, None, None
        if not self._going_on:  # once for all that have finished together
            self._going_on = True
            self._loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        self._going_on = False
        now = self._clock()
        self._runners.start(self._take_asked())
        running = [job for job in self._jobs.values() if job.running_since is not None and job.up is not False]
        if not running:
            self._before_round = None
        news_s = min([self._wake_at, *((job.running_since or 0) + (job.duration_s or 0) for job in running)])
        for form, rhythm in self._rhythms.items():
            if news_s > now and rhythm.expects_one(now, news_s):
                self.snapshot().body(*form)

    def _review(self, now: float) -> None:
        for job in self._jobs.values():
            late = job.running_since is not None and now >= job.running_since + job.plan.timeout_s
            if now > job.fresh_until:
                job.batch, job.fresh_until = Batch((), job.batch), math.inf
                self._judge(job, Result(failures=[Failure(Cause.STALE, str(FRESH_INTERVALS))]), now)
            elif late and job.up is not False:
                self._judge(job, job.result._replace(failures=[_late(job)]), now)
        if not self._jobs:
            self.ready.set()

    def _judge(self, job: _Job, result: Result, now: float) -> None:
        was_up, job.up, job.result = job.up, not (result.failures and result.down), result
        self._snapshots.clear()
        if result.failures or result.notes or job.standing or was_up is False:
            _log_news(job, [*result.failures, *result.notes, *["working again"] * (job.up and was_up is False)], now)
        if not self.ready.is_set() and all(other.up is not None for other in self._jobs.values()):
            self.ready.set()
            working = [name for name, other in self._jobs.items() if other.up and other.batch.samples]
            log.info("ready; collecting %s", ", ".join(working) or "nothing")


def _late(job: _Job) -> Failure:
    return Failure(Cause.LATE, f"{job.plan.timeout_s:g}")


def _log_news(job: _Job, things: list[Failure | str], now: float) -> None:
    if job.standing == (news := set(things)):
        return
    job.standing &= news
    for thing in things:
        if thing in job.standing:
            continue
        if isinstance(thing, str):
            is_new, level, words = job.once.is_new(thing, now), logging.INFO, thing
        elif thing.cause is Cause.BUG:
            is_new, level, words = job.bugs.is_new(thing.subject), logging.ERROR, describe(thing, with_traceback=True)
        else:
            is_new, level = job.once.is_new(thing, now), _LEVELS.get(thing.cause.effect, logging.INFO)
            words = "skipped: " * (thing.cause.effect is Effect.SKIPPED) + describe(thing)
        if is_new:
            log.log(level, "%s", words, extra={"collector": job.plan.name})
            job.standing.add(thing)


def _status(jobs: list[_Job]) -> Iterator[Sample]:
    yield Status.BUILD, _VERSIONS, 1
    for job in jobs:
        node_name = _NODE_NAMES.get(job.plan.name)
        if job.up is not None:
            yield Status.UP, (job.plan.name,), job.up
            if node_name:
                yield Status.NODE_SUCCESS, node_name, job.up
        if job.duration_s is not None:
            yield Status.DURATION, (job.plan.name,), (seconds := round(job.duration_s, 6))
            if node_name:
                yield Status.NODE_DURATION, node_name, seconds
