"""Inputs for the pages that commands write, and their plots as a reader sees them."""

import json
from datetime import datetime, timedelta

LOG_START = datetime(2026, 3, 2, 16, 6, 6, 780_000)
# Where the plot's area has ink in a line's colours, as shares of its width and of its height from the bottom.
_INK = """(figure, [from, to]) => {
    const canvas = figure.querySelector("canvas");
    const [all, area] = [canvas, figure.querySelector(".u-over")].map(element => element.getBoundingClientRect());
    const [left, width] = [area.left - all.left + from * area.width, (to - from) * area.width].map(Math.round);
    const {data} = canvas.getContext("2d").getImageData(left, area.top - all.top, width, area.height + 2);
    const heights = [];
    for (let at = 0; at < data.length; at += 4) {
        const [red, green, blue, alpha] = data.subarray(at, at + 4);
        if (alpha > 60 && Math.max(red, green, blue) - Math.min(red, green, blue) > 60)
            heights.push(1 - Math.floor(at / 4 / width) / area.height);
    }
    return heights.length ? [heights.at(-1), heights[0]] : null;
}"""


def two_hour_log(path, gpus=1, step_s=1, lone_s=None):
    """Write a log at 300 W. GPU 0 has 690 W at 1000 s and is idle at 6000 s; it pauses from 3000 s to 4800 s."""
    lines = ["timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]"]
    for second in range(0, 7201, step_s):
        lines += ["Unable to determine the device handle for GPU0000:01:00.0: Unknown Error"] * (second == 2000)
        stamp = f"{LOG_START + timedelta(seconds=second):%Y/%m/%d %H:%M:%S.%f}"[:-3]
        for gpu in range(gpus * (not 3000 <= second < 4800 or second == lone_s)):
            busy, watts = 0 if (gpu, second) == (0, 6000) else 97, 690 if (gpu, second) == (0, 1000) else 300
            lines.append(f"{stamp}, {gpu}, {busy} %, 20000 MiB, {watts}.00 W")
    path.write_text("\n".join(lines) + "\n")
    return path


def recording(path, header=(), end=()):
    """Write ten seconds of a job that holds 13 MiB, from 2026-03-02 23:59:55 UTC."""
    first = {"type": "header", "format": "rigvitals-recording", "version": 2, "timestamp": 1_772_495_995, "hz": 1}
    rows = [first | {"elapsed_seconds": 0, "host": "node1", "job": "7"} | dict(header)]
    rows += [{"type": "sample", "elapsed_seconds": s, "cpu_seconds": s, "memory_bytes": 13 * 2**20} for s in range(10)]
    rows.append({"type": "end", "elapsed_seconds": 10, "exit_status": 0} | dict(end))
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def missing_from(page, errors, at_least):
    """Return the warnings on standard error that the page lacks."""
    said = [line.removeprefix("rigvitals: warning: ") for line in errors.splitlines() if "reading " not in line[:8]]
    assert len(said) >= at_least
    return [words for words in said if not any(words in notice for notice in page.locator(".notice").all_inner_texts())]


class Drawn:
    """One plot, which shows `seconds` of time and whose highest value is `top`."""

    def __init__(self, page, caption, seconds=1, top=1):
        self.figure = page.locator(f"figure:has(figcaption:has-text('{caption}'))").first
        self._page, self._seconds, self._top = page, seconds, 1.05 * top

    def place(self, time_s, value):
        (area := self.figure.locator(".u-over")).evaluate("area => area.scrollIntoView({block: 'center'})")
        box = area.bounding_box()
        return box["x"] + box["width"] * time_s / self._seconds, box["y"] + box["height"] * (1 - value / self._top)

    def point_at(self, time_s, value):
        self._page.mouse.move(*self.place(time_s, value))
        return self.readout()

    def readout(self):
        names, values = (self.figure.locator(selector).all_inner_texts() for selector in (".u-label", ".value"))
        return self.figure.locator(".time").inner_text(), dict(zip(names, values, strict=True))

    def ink(self, from_s, to_s):
        """Return the lowest and the highest value at which something is drawn between two times, or None."""
        heights = self.figure.evaluate(_INK, [from_s / self._seconds, to_s / self._seconds])
        return heights and [height * self._top for height in heights]


def spy_on_labels(page):
    """Load the page again, and return the texts that it writes on its canvases."""
    page.add_init_script("""{
        const {prototype} = CanvasRenderingContext2D, write = prototype.fillText;
        window.labels = [];
        prototype.fillText = function (text, ...place) { labels.push(text); write.call(this, text, ...place); };
    }""")
    page.reload()
    return set(page.evaluate("labels"))
