"""Opens a dashboard's address as Grafana would. This file asks Prometheus, and show.cjs runs Grafana's libraries."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from rigvitals.inputs.values import duration
from tests.deploy.dashboards import ALL, DASHBOARDS, interpolated, label_values, panels, settings, variables
from tests.support.needs import missing, program

RANGE_S, STEP_S = 3600, 60
_HERE = Path(__file__).parent


class Shown(NamedTuple):
    """A figure, a cell, or the last point of a line."""

    name: str  # of the figure, the column or the line
    text: str
    color: str  # "text" is the plain colour
    link: str | None = None
    value: object = None  # before Grafana formatted it


class Page(NamedTuple):
    """The panels by title. A stat or a graph is a list of what it shows, and a table a list of rows."""

    chosen: dict
    offered: dict
    stats: dict
    graphs: dict
    tables: dict
    messages: dict  # what a graph or a table says instead, while it is empty


class Libraries:
    def __enter__(self):
        if not (_HERE / "node_modules/.installed").exists():
            missing("needs Grafana's libraries: run tests/panels/install")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self._node = subprocess.Popen([program("node"), _HERE / "show.cjs"], **pipes)
        return self

    def __exit__(self, *_):
        self._node.kill()
        self._node.communicate()

    def call(self, function, **arguments):
        print(json.dumps([function, arguments]), file=self._node.stdin, flush=True)
        reply = json.loads(self._node.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]


class Viewer:
    def __init__(self, libraries, prometheus, now, range_s=RANGE_S):
        self._libraries, self._prometheus, self._now, self._range_s = libraries, prometheus, now, range_s
        self._pages = {}

    def open(self, name, **chosen):
        """With a value, or several, for some of its variables."""
        return self.follow(f"/d/rigvitals-{name}?" + urlencode({f"var-{k}": v for k, v in chosen.items()}, doseq=True))

    def follow(self, link):
        if link not in self._pages:
            address = urlsplit(link)
            (dashboard,) = [found for found in DASHBOARDS.values() if address.path == f"/d/{found['uid']}"]
            self._pages[link] = self._page(dashboard, parse_qs(address.query, keep_blank_values=True))
        return self._pages[link]

    def _page(self, dashboard, parameters):
        page = Page({}, {}, {}, {}, {}, {})
        for name, first in settings(dashboard).items():
            page.chosen[name] = parameters.get(f"var-{name}", [first])
        for variable in variables(dashboard):
            name, (path, match) = variable["name"], label_values(variable, dashboard, page.chosen)
            span = {"start": self._now - self._range_s, "end": self._now}
            options = page.offered[name] = self._prometheus.api(path, **match, **span)
            values = self._libraries.call("choose", variable=variable, options=options, parameters=parameters)
            page.chosen[name] = values if ALL not in values else ALL if "allValue" in variable else options
        for panel in panels(dashboard):
            replies = [self._reply(dashboard, panel, target, page.chosen) for target in panel["targets"]]
            scene = {"variables": dashboard["templating"]["list"], "chosen": page.chosen}
            drawn, title = self._libraries.call("draw", panel=panel, replies=replies, **scene), panel["title"]
            if panel["type"] == "table":
                page.tables[title] = [{cell["name"]: Shown(**cell) for cell in row} for row in drawn]
            else:
                (page.stats if panel["type"] == "stat" else page.graphs)[title] = [Shown(**one) for one in drawn]
            if not drawn:
                page.messages[title] = panel["fieldConfig"]["defaults"].get("noValue", "No data")
        return page

    def _reply(self, dashboard, panel, target, chosen):
        step_s = max(STEP_S, int(duration(panel.get("interval", "1s"))))
        query = interpolated(target["expr"], dashboard, chosen, self._range_s, step_s, STEP_S)
        if target["range"]:
            span = {"start": self._now - self._range_s, "end": self._now, "step": step_s}
            return self._prometheus.api("query_range", query=query, **span)["result"]
        return self._prometheus.api("query", query=query, time=self._now)["result"]


def texts(rows):
    """A table as a list of rows of text, with the columns' names first."""
    return [list(rows[0]), *sorted([cell.text for cell in row.values()] for row in rows)]


def row(rows, **cells):
    """The one row that has these texts."""
    (found,) = [one for one in rows if all(one[column].text == text for column, text in cells.items())]
    return found


def looks(shown):
    """The text and the colour of a cell, or of a stat's only figure."""
    (one,) = shown if isinstance(shown, list) else [shown]
    return one.text, one.color
