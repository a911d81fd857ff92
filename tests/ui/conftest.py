import pytest
from playwright.sync_api import sync_playwright

from tests.support.needs import program

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens an address. A script error, a console error or a dialog fails the test.

    `page.asked` has the addresses that it fetched. The browser logs each failed request as an error, so a test that
    makes requests fail passes `failing_requests=True`.
    """
    pages, faults = [], []

    def visit(address, failing_requests=False, **options):
        def see(message):
            if message.type == "error" and not (failing_requests and message.text.startswith("Failed to load")):
                faults.append(message.text)

        pages.append(page := browser.new_page(**options))
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", see)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults
