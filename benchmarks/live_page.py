"""The live page's main-thread CPU time on a crowded node, as a ratio to that on the demo.

Run `python -m benchmarks.live_page`. It takes about four minutes, most of them to fill both daemons' histories.

The crowded node has 16 GPUs of the stand-in driver, 128 GPU processes, 500 pods, and 200 kills as findings and events.
The time is Chromium's own count for the page's thread: script, style, layout and the recording of paint.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from rigvitals.analysis.history import ROUNDS
from tests.support import driver as stand_in
from tests.support.live_page import address, crowded_node, kill_in_crowd, wait_for_gpus
from tests.support.needs import program
from tests.support.pages import DESKTOP
from tests.support.programs import Daemon
from tests.support.scrapes import eventually

SETTLE_MS = 600
# The page asks for nothing while it is hidden, so that each action is measured alone.
_PAUSE = "window.isPaused = true; Object.defineProperty(document, 'hidden', {get: () => isPaused})"
_REFRESH = "isPaused = false; document.dispatchEvent(new Event('visibilitychange')); isPaused = true"


def measure(browser: Browser, daemon: Daemon, repeats: int) -> dict[str, float]:
    """Return the median time of each action in ms."""
    page = browser.new_page(viewport=DESKTOP)
    page.goto(address(daemon))
    page.wait_for_selector("#workloads tbody tr")
    page.evaluate(_PAUSE)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_ms() -> float:
        page.wait_for_timeout(SETTLE_MS)
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def median_ms(action: Callable[[int], object]) -> float:
        totals = [busy_ms()]
        for count in range(repeats):
            action(count)
            totals.append(busy_ms())
        return statistics.median(after - before for before, after in pairwise(totals))

    def click(selector: str, count: int = 0) -> None:
        page.evaluate("([selector, at]) => document.querySelectorAll(selector)[at].click()", [selector, count % 4])

    times = {"a refresh": median_ms(lambda _: page.evaluate(_REFRESH))}
    page.focus("#gpu-charts .plot")
    times["a step of the cursor"] = median_ms(lambda _: page.keyboard.press("Shift+ArrowRight"))
    times["picking a GPU"] = median_ms(lambda count: click("#gpus .name a", count))
    times["picking a workload"] = median_ms(lambda count: click("#workloads .name a", count))
    click("#all")
    page.evaluate("document.querySelectorAll('.more').forEach(button => button.click())")
    times["a refresh, with every list shown whole"] = median_ms(lambda _: page.evaluate(_REFRESH))
    page.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    with redirect_stdout(sys.stderr), ExitStack() as stack:  # a daemon prints its log as it ends
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        driver = stand_in.Driver(stand_in.build(root), root)
        node = crowded_node(root / "node", driver)
        pace = ("--interval", "300ms")
        demo = stack.enter_context(Daemon(root / "demo.log", "--demo", *pace))
        crowded = stack.enter_context(
            Daemon(root / "crowded.log", *pace, *node.flags(), environment=driver.environment)
        )
        wait_for_gpus(crowded, 16)
        eventually(lambda: all(len(d.api("history")["times"]) == ROUNDS for d in (demo, crowded)), 900, every_s=5)
        kill_in_crowd(node, 200)
        eventually(lambda: len(crowded.api("now")["status"]["findings"]) >= 200)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=program("chromium"))
        large, small = measure(browser, crowded, repeats), measure(browser, demo, repeats)
    print("| action | demo, ms | crowded, ms | ratio |\n|---|--:|--:|--:|")
    for action, small_ms in small.items():
        print(f"| {action} | {small_ms:.1f} | {large[action]:.1f} | {large[action] / small_ms:.1f} |")


if __name__ == "__main__":
    main()
