"""Machines for the live page to show, and ways to read and work the page in a browser."""

import re
from urllib.parse import parse_qsl, urlsplit

from tests.support.cluster import GIB, Node
from tests.support.driver import hopper
from tests.support.scrapes import eventually

# The module is the page's own, so this is the state that it draws from.
STORE = "(await import('./static/live-store.js')).store"
_REFRESH = f"""async () => {{
    const store = {STORE}, since = Date.now() / 1000;
    const pause = () => new Promise(done => setTimeout(done, 50));
    while (!((await (await fetch("api/v1/now")).json()).time > since)) await pause();
    while (!(store.view?.time > since)) {{
        document.dispatchEvent(new Event("visibilitychange"));
        await pause();
    }}
    await new Promise(done => requestAnimationFrame(done));
}}"""
_PAINTED = """(plot, name) => {
    const canvas = plot.querySelector("canvas"), { width, height } = canvas;
    const over = plot.querySelector(".u-over").getBoundingClientRect(), all = canvas.getBoundingClientRect();
    const hex = getComputedStyle(plot).getPropertyValue(`--${name}`);
    const wanted = [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16));
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height), found = [];
    for (let at = 0; at < data.length; at += 4) {
        if (data[at + 3] < 128 || wanted.some((part, i) => Math.abs(data[at + i] - part) > 24)) continue;
        const [x, y] = [(at / 4) % width, Math.floor(at / 4 / width)].map(px => (px + 0.5) * all.width / width);
        found.push([(all.left + x - over.left) / over.width, (over.bottom - all.top - y) / over.height]);
    }
    return found;
}"""


def address(daemon, fragment=""):
    return f"http://127.0.0.1:{daemon.port}/" + (fragment and f"#{fragment}")


def wait_for_gpus(daemon, count):
    """At a fast pace, the first analysis can be over before the driver has started."""
    eventually(lambda: sum(bool(gpu["power_watts"]) for gpu in daemon.api("now").get("gpus", ())) == count)
    return daemon


def crowded_node(root, driver, gpus=16, pods=500):
    """Pod n has process 1000 + n and holds n + 1 MiB. Each GPU has eight of those processes."""
    node = Node(root)
    for n in range(pods):
        node.pod(f"pod-{n}", anon=(n + 1) * 2**20, limit=8 * GIB, pids=[1000 + n])
    users = [{f"compute.{slot}": f"{1000 + 8 * gpu + slot} {GIB}" for slot in range(8)} for gpu in range(gpus)]
    driver.install(*(hopper(gpu, power_mw=1000 * (100 + gpu), **users[gpu]) for gpu in range(gpus)))
    return node


def kill_in_crowd(node, pods):
    """Each of them gives an event and a finding, if a daemon has seen it before."""
    for n in range(pods):
        node.pod(f"pod-{n}", anon=(n + 1) * 2**20, limit=8 * GIB, kills=1)


def refresh(page):
    """Have the page fetch a round that is later than now, without waiting out its timer."""
    page.evaluate(_REFRESH)


def chosen(page):
    """Return what the address holds."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def chart(page, title, section="gpu"):
    return page.locator(f"#{section}-charts figure").filter(has=page.locator("b", has_text=re.compile(f"^{title}$")))


def legend(figure):
    return [" ".join(text.split()) for text in figure.locator(".legend li").all_text_contents()]


def spot(figure, share):
    """Scroll to a chart, and return the point that is this share of the way along its time axis."""
    figure.evaluate("figure => figure.scrollIntoView({block: 'center'})")
    box = figure.locator(".u-over").bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def painted(figure, colour):
    """Return the pixels that have a colour of the style sheet, as shares of the chart's width and height."""
    return figure.locator(".plot").evaluate(_PAINTED, colour)


def of_timeline(page, expression):
    return page.evaluate(f"async () => (await import('./static/live-timeline.js')).{expression}")


def shown_range(page):
    return of_timeline(page, "shownRange()")


def tab_to(page, target, most=80):
    for _ in range(most):
        page.keyboard.press("Tab")
        if target.evaluate("target => target === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {target}")
