"""Processes, workloads and events on a node that changes while the page is in use."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.support.cluster import GIB, Node
from tests.support.driver import hopper, uuid
from tests.support.live_page import address, chart, chosen, legend, painted, refresh, wait_for_gpus
from tests.support.scrapes import eventually

expect.set_options(timeout=30_000)
TRAP = "<img onerror=x>"
NOT_SUPPORTED, PROCESS_KINDS = 3, ("Compute", "Graphics", "MPSCompute")


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path / "node")
    node.process(10, node.pod("train", anon=2 * GIB, limit=8 * GIB, pids=[10]), name=b"torchrun")
    node.pod("train", "sidecar", anon=GIB // 4, limit=GIB // 2)
    node.process(20, name=TRAP.encode())
    node.pod("web")
    return node


@pytest.fixture
def daemon(serve, driver, node):
    shared = {"compute.0": f"10 {3 * GIB}", "compute.1": f"20 {GIB}", "busy.0": "10 60", "busy.1": "20 20"}
    untold = {
        f"fault.nvmlDeviceGet{kind}RunningProcesses_v{n}": NOT_SUPPORTED for kind in PROCESS_KINDS for n in (2, 3)
    }
    driver.install(hopper(0, **shared), hopper(1), hopper(2, **untold))
    return wait_for_gpus(serve("--interval", "200ms", *node.flags(), "--disable", "filesystem"), 3)


@pytest.fixture
def page(daemon, visit):
    page = visit(address(daemon))
    expect(page.locator("#gpus")).to_contain_text("ml/train")
    return page


def until_now(daemon, check):
    return eventually(lambda: check(daemon.api("now")))


def names(now, key="workloads"):
    return [workload["name"] for workload in now[key]]


def workload_row(page, name):
    return page.locator("#workloads tbody tr").filter(has=page.get_by_role("link", name=name, exact=True))


def test_each_gpu_lists_its_processes_and_links_lead_to_their_workloads_and_back(page):
    gpus = page.locator("#gpus tbody tr")
    first, second = (gpus.first.locator("li").nth(at).locator("span") for at in (0, 1))
    expect(first).to_have_text(["10", "root", "torchrun", "ml/train", "3 GiB", "60 %"])
    expect(second).to_contain_text(["20", "root", TRAP, TRAP, "1 GiB", "20 %"])
    expect(gpus.nth(1)).to_contain_text("No processes")
    expect(gpus.nth(2)).to_contain_text("The driver does not tell")
    second.get_by_role("link").click()
    expect(page.locator("#workload-name")).to_contain_text(TRAP)
    assert page.locator("img").count() == 0
    assert "SECRET" not in page.content()

    page.locator("#workload-processes").get_by_role("link", name="GPU 0").click()
    assert chosen(page) == {"gpu": uuid(0)}
    page.locator("#gpu-facts").get_by_role("link", name="ml/train").click()
    expect(chart(page, "Memory of main", "workload").locator(".value")).to_contain_text(["2 GiB", "8 GiB"])
    assert legend(chart(page, "Memory of sidecar", "workload"))[:2] == ["used 256 MiB", "limit 512 MiB"]
    assert legend(chart(page, "GPU memory", "workload")) == ["held 3 GiB"]
    assert "SECRET" not in page.content()


def test_a_killed_workload_is_found_with_its_climb_among_many_starts(daemon, driver, node, page):
    for gib in (1, 3, 7):
        node.pod("victim", anon=gib * GIB, limit=8 * GIB)
        until_now(daemon, lambda now, gib=gib: gib * GIB in [workload["memory_bytes"] for workload in now["workloads"]])
        refresh(page)
    driver.xid(1, 13)
    node.pod("victim", anon=7 * GIB, limit=8 * GIB, kills=1)
    eventually(lambda: {"kill", "xid"} <= {event["kind"] for event in daemon.api("history")["events"]})
    node.remove(node.pod_path("victim"))
    for n in range(30):
        node.pod(f"later-{n}")
    until_now(daemon, lambda now: len(names(now)) == 33 and "ml/victim" in names(now, "ended_workloads"))
    refresh(page)

    events = page.locator("#events a")
    assert events.count() == 7
    expect(events.filter(has_text="GPU 1: XID 13 (")).to_be_visible()
    expect(workload_row(page, "ml/victim")).to_contain_text("ended")
    page.locator("#filter").fill("killed")
    expect(page.locator("#workloads tbody .name a")).to_have_text(["ml/victim"])
    page.get_by_role("button", name="Starts, ends").click()
    page.locator("#more-events button").click()
    expect(events.filter(has_text="ml/later")).to_have_count(30)
    page.locator("#event-kinds").get_by_role("button", name="Kills").click()
    events.click()
    expect(page.locator("#marked")).to_contain_text("ml/victim had a process killed")
    expect(page.locator("#workload-facts")).to_contain_text("ended at")
    memory = chart(page, "Memory of main", "workload")
    expect(memory).to_be_in_viewport()
    heights = sorted(height for _, height in painted(memory, "series-0"))
    limit = max(height for _, height in painted(memory, "critical") if height < 0.97)
    assert [heights[0] / limit, heights[-1] / limit] == pytest.approx([1 / 8, 7 / 8], abs=0.05)


def test_no_click_is_lost_while_rows_come_go_and_move(daemon, driver, node, page):
    for n in range(20):
        node.pod(f"z-{n}")
    driver.xid(1, 79)
    numbers = itertools.count()

    def hold(target):
        """Meanwhile a pod takes another's place at the top, and a GPU gains or loses a process and a finding."""
        expect(target).to_be_visible()
        target.evaluate("target => target.scrollIntoView({block: 'center'})")
        target.hover()
        page.mouse.down()
        while not target.evaluate("target => target.matches(':active')"):  # it moved just before the press
            page.mouse.move(0, 0)
            page.mouse.up()
            target.hover()
            page.mouse.down()
        n = next(numbers)
        node.remove(node.pod_path(f"a-{n - 1}"))
        node.pod(f"a-{n}", pids=[100 + n])
        driver.set({"compute.2": None if n % 2 else f"{100 + n} {2 * GIB}", "reasons": 0 if n % 2 else 0x40}, gpu=0)
        until_now(daemon, lambda now: f"ml/a-{n}" in names(now))
        refresh(page)
        page.mouse.up()

    hold(page.locator("#gpus tbody tr").nth(2).locator("td").nth(3))
    assert chosen(page) == {"gpu": uuid(2)}
    hold(workload_row(page, "ml/web").locator(".memory"))
    assert chosen(page) == {"workload": "pod/ml/web"}
    hold(page.locator("#all"))
    assert chosen(page) == {}
    hold(page.locator("#gpus li").filter(has_text=TRAP).get_by_role("link"))
    assert TRAP in chosen(page)["workload"]
    hold(page.locator("#findings a", has_text="XID 79"))
    assert chosen(page) == {"gpu": uuid(1)}
    hold(page.locator("#events a", has_text="XID 79 ("))
    assert "at" in chosen(page)
    hold(page.locator("#more-workloads button"))
    expect(page.locator("#more-workloads button")).to_have_attribute("aria-expanded", "true")
    hold(page.get_by_role("button", name="Memory", exact=True))
    expect(page.locator("#workloads th.memory")).to_have_attribute("aria-sort", "descending")
    hold(page.locator("#workload-kinds").get_by_role("button", name="On a GPU"))
    expect(workload_row(page, "ml/web")).to_have_count(0)
    hold(page.locator("#zoom-in"))
    assert "from" in chosen(page)
    hold(page.locator("#zoom-reset"))
    assert "from" not in chosen(page)


def test_focus_and_selected_text_outlast_changes_and_the_live_region_keeps_quiet(daemon, driver, node, page):
    page.get_by_role("button", name="Memory", exact=True).click()
    link, links = workload_row(page, "ml/web").get_by_role("link"), page.locator("#workloads tbody .name a")
    link.focus()
    page.evaluate("""() => {
        window.noise = 0;
        document.activeElement.addEventListener("blur", () => window.noise++);
        const observer = new MutationObserver(() => window.noise++);
        for (const region of document.querySelectorAll("[role=status], [aria-live]"))
            observer.observe(region, {childList: true, characterData: true, subtree: true});
    }""")
    for gib, first in ((5, "ml/web"), (1, "ml/train")):
        node.pod("web", anon=gib * GIB)
        expect(links.first).to_have_text(first)
    expect(link).to_be_focused()
    assert page.evaluate("noise") == 0

    power, temperature = (page.locator("#gpus tbody tr").nth(1).locator("td").nth(at) for at in (3, 4))
    power.evaluate("cell => cell.scrollIntoView({block: 'center'})")
    box = power.bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    driver.set({"power_mw": 120_000, "temperature": 57}, gpu=1)
    expect(temperature).to_have_text("57 °C")
    expect(page.locator("#kept")).to_be_visible()  # which says that the selected figure is old
    assert page.evaluate("getSelection().toString()").strip() == "300 W"
    assert chosen(page) == {}
    page.locator("h1").click()
    expect(power).to_have_text("120 W")
    expect(page.locator("#kept")).to_be_hidden()
