"""The cursor, the zoom, the address and the keyboard, on the demo."""

import re
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from tests.support.live_page import (
    address,
    chart,
    chosen,
    legend,
    of_timeline,
    painted,
    refresh,
    shown_range,
    spot,
    tab_to,
)
from tests.support.pages import PHONE, assert_usable_in_every_look
from tests.support.programs import Daemon
from tests.support.scrapes import eventually

expect.set_options(timeout=30_000)
LEAKING = "pod/simulated/leaking-server"
INDIA = timezone(timedelta(hours=5, minutes=30))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo") / "log", "--demo", "--interval", "400ms") as daemon:
        yield daemon


@pytest.fixture
def zoomable(demo):
    """The demo, once its history is more than twice as long as the narrowest zoom."""
    eventually(lambda: len(demo.api("history")["times"]) > 13)
    return demo


def opened(visit, daemon, fragment="", **options):
    page = visit(address(daemon, fragment), **options)
    expect(page.locator("#gpus tbody tr")).to_have_count(8)
    return page


def times_shown(page):
    return set(page.locator("figcaption time").all_text_contents())


def entries(page):
    return page.evaluate("history.length")


def test_a_workload_shows_its_forecast_in_words_and_as_a_dashed_line_to_its_limit(demo, visit):
    page = opened(visit, demo)
    page.locator("#findings a", has_text="leaking-server will run out").click()
    assert chosen(page) == {"workload": LEAKING}
    expect(page.locator(".forecast")).to_contain_text("container main will reach its limit of 16 GiB in about")
    expect(page.locator("#workload-name")).to_be_in_viewport()
    titles = ["Memory of main", "CPU", "GPU use", "GPU memory"]
    expect(page.locator("#workload-charts figcaption b")).to_have_text(titles)
    expect(chart(page, "CPU", "workload").locator(".value")).to_have_text("2.5 cores")
    expect(page.locator("#workload-processes tbody tr")).to_contain_text(["GPU 54105simulatedmodel-server"])
    memory = chart(page, "Memory of main", "workload")
    used, limit, forecast = (sorted(painted(memory, colour)) for colour in ("series-0", "critical", "warning"))
    assert forecast[0] == pytest.approx(used[-1], abs=0.05)
    assert forecast[-1][1] == pytest.approx(limit[-1][1], abs=0.03)
    columns = {share for share, _ in forecast}
    width_px = memory.locator(".u-over").bounding_box()["width"]
    assert 0.4 < len(columns) / ((max(columns) - min(columns)) * width_px) < 0.8  # dashes, and not a solid line
    assert_usable_in_every_look(page)


def test_the_overview_is_accessible(demo, visit):
    assert_usable_in_every_look(opened(visit, demo))


def test_an_event_picks_its_gpu_and_marks_its_moment(demo, visit):
    page = opened(visit, demo)
    page.locator("#events a", has_text="GPU 7: XID 48 (").last.click()
    xid = next(event for event in demo.api("history")["events"] if event["kind"] == "xid")
    assert (chosen(page)["gpu"], float(chosen(page)["at"])) == (xid["gpu"], xid["time"])
    expect(page.locator("#marked")).to_contain_text(xid["text"])
    expect(chart(page, "Utilisation")).to_be_in_viewport()
    expect(page.locator("#all")).to_be_in_viewport()
    assert painted(chart(page, "Power"), "marked")
    assert painted(chart(page, "CPU", "machine"), "marked")
    assert_usable_in_every_look(page)


def test_pointing_gives_one_time_and_the_daemons_values_on_every_chart(zoomable, visit):
    page = opened(visit, zoomable, locale="en-US", timezone_id="Asia/Kolkata")
    history, power = zoomable.api("history"), chart(page, "Power")
    times = history["times"]
    page.goto(address(zoomable, f"from={times[-10]}&to={times[-3]}"))  # a range that new rounds do not stretch
    refresh(page)
    page.mouse.move(*spot(power, (times[-7] - times[-10]) / (times[-3] - times[-10])))
    pointed = datetime.fromtimestamp(times[-7], INDIA).strftime("%H:%M:%S.%f")[:10]
    watts = [f"GPU {n} {int(history['gpus'][f'GPU-simulated-{n}']['power_watts'][-7] + 0.5)} W" for n in range(8)]
    for _ in range(2):
        assert {time[-10:] for time in times_shown(page)} == {pointed}
        assert legend(power) == watts
        assert page.locator(".cursor:visible").count() == 10
        refresh(page)
    expect(page.locator("#clock")).to_have_text(re.compile(r"updated \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC\+05:30"))
    page.mouse.move(0, 0)
    expect(page.locator(".cursor:visible")).to_have_count(0)


def test_a_drag_outlasts_a_refresh_and_zooms_as_one_step_of_the_browsers_history(zoomable, visit):
    page = opened(visit, zoomable, "gpu=GPU-simulated-3")
    power, before = chart(page, "Power"), entries(page)
    start, end = spot(power, 0.2), spot(power, 0.8)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*spot(power, 0.5), steps=4)
    refresh(page)
    assert page.locator(".dragged:visible").count() == 10
    page.mouse.move(*end, steps=4)
    box = power.locator(".dragged").bounding_box()
    assert [box["x"], box["x"] + box["width"]] == pytest.approx([start[0], end[0]], abs=2)
    dragged = of_timeline(page, "timeline.dragged")
    page.mouse.up()
    zoomed, words = chosen(page), page.locator("#range").text_content()
    assert [float(zoomed["from"]), float(zoomed["to"])] == pytest.approx(dragged, abs=0.01)
    assert entries(page) == before + 1
    page.reload()
    refresh(page)
    expect(page.locator("#range")).to_have_text(words)
    expect(page.locator("#picked")).to_have_text("GPU 3")

    page.get_by_role("button", name="Undo zoom").click()
    assert chosen(page) == {"gpu": "GPU-simulated-3"}
    page.get_by_role("link", name="All GPUs").click()
    expect(power.locator(".legend li")).to_have_count(8)
    page.go_back()
    expect(power.locator(".legend li")).to_have_count(1)
    page.go_back()
    expect(page.locator("#range")).to_have_text(words)
    page.go_forward()
    expect(page.locator("#zoom-reset")).to_be_disabled()


def test_a_finger_points_and_zooms_and_still_scrolls_the_page(zoomable, visit):
    page = opened(visit, zoomable, viewport=PHONE, has_touch=True, is_mobile=True)
    power, screen = chart(page, "Power"), page.context.new_cdp_session(page)

    def swipe(start, across, down):
        for step in range(7):
            points = [{"x": start[0] + across * step / 6, "y": start[1] + down * step / 6}]
            screen.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.touchscreen.tap(*spot(power, 0.3))
    expect(page.locator(".cursor:visible")).to_have_count(10)
    tapped = times_shown(page)
    refresh(page)
    assert times_shown(page) == tapped
    swipe(spot(power, 0.2), 120, 0)
    expect(page.locator("#zoom-reset")).to_be_enabled()
    zoomed, start, top = chosen(page), spot(power, 0.5), page.evaluate("scrollY")
    swipe(start, 0, -150)
    eventually(lambda: page.evaluate("scrollY") > top + 50)
    assert chosen(page) == zoomed
    expect(page.locator("#zoom-reset")).to_be_in_viewport()


def test_the_keyboard_picks_goes_back_points_and_zooms(zoomable, visit):
    page = opened(visit, zoomable)
    keys, rows = page.keyboard, page.locator("#gpus tbody tr")
    tab_to(page, page.locator("#events a").first)
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.locator("#marked")).to_be_visible()
    page.go_back()
    expect(page.locator("#events a[tabindex='0']")).to_be_focused()
    tab_to(page, rows.first.get_by_role("link", name="GPU 0"))
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        keys.press(key)
    expect(page.locator("#workload-name")).to_be_focused()
    assert chosen(page) == {"workload": "pod/simulated/straggling-training"}
    tab_to(page, page.locator(".facts").get_by_role("link", name="GPU 2"))
    keys.press("Enter")
    expect(rows.nth(2).get_by_role("link", name="GPU 2")).to_be_focused()
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"

    power = chart(page, "Power")
    tab_to(page, power.locator(".plot"))
    keys.press("End")
    last = of_timeline(page, "timeline.cursor")
    for key in (*["ArrowLeft"] * 9, "ArrowRight"):
        keys.press(key)
    history = zoomable.api("history")
    watts = history["gpus"]["GPU-simulated-2"]["power_watts"][history["times"].index(last) - 8]
    assert legend(power) == [f"GPU 2 {int(watts + 0.5)} W"]
    expect(page.locator("#spoken")).to_have_text(f"Power at {times_shown(page).pop()}: {legend(power)[0]}")
    before = entries(page)
    for key in ("+", "+", "-", "+", *["ArrowRight"] * 12):
        keys.down(key)
    assert entries(page) == before + 1
    eventually(
        lambda: [float(chosen(page)[end]) for end in ("from", "to")] == pytest.approx(shown_range(page), abs=0.01)
    )
    for undo in ("0", "Escape"):
        keys.press("+")
        assert "from" in chosen(page)
        keys.press(undo)
        assert "from" not in chosen(page)
    page.locator("#all").focus()
    keys.press("Enter")
    assert chosen(page) == {}


def test_junk_in_the_address_is_harmless_and_what_is_unknown_is_said(demo, visit):
    page = opened(visit, demo, "workload=<img src=x onerror=alert(1)>&at=NaN")
    remarks = page.locator("#remarks")
    expect(remarks).to_contain_text("The workload “<img src=x onerror=alert(1)>” is not known here")
    for fragment, words in {
        "gpu=GPU-gone": "The GPU “GPU-gone” is not known here",
        "workload=__proto__": "The workload “__proto__” is not known here",
        f"workload={'é' * 20_000}": "The workload",
        "at=5": "That moment is outside the history",
        "from=5&to=9": "That range is outside the history",
        "from=9&to=5&at=1e999&%E0%A4%A=&gpu": "",
        "from=1&to=99999999999&at=-1": "",
    }.items():
        page.goto(address(demo, fragment))
        expect(remarks).to_contain_text(words) if words else expect(remarks).to_be_empty()
        assert len(legend(chart(page, "Power"))) == 8
        assert not re.search("NaN|undefined|null", page.locator("main").inner_text())


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_demos_leak_ends_in_a_kill_that_leads_to_its_climb(serve, visit):
    page = opened(visit, serve("--demo", "--interval", "1s"))
    kill = page.locator("#events a", has_text="simulated/leaking-server had a process killed")
    kill.click(timeout=200_000)
    expect(page.locator("#marked")).to_contain_text("had a process killed for lack of memory")
    expect(page.locator("#workload-facts")).to_contain_text("1 kill")
    memory = chart(page, "Memory of main", "workload")
    expect(memory).to_be_in_viewport()
    for _ in range(3):
        memory.locator(".plot").press("ArrowLeft")
    assert 15.5 < float(legend(memory)[0].removeprefix("used ").removesuffix(" GiB")) <= 16
