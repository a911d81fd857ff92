"""What every page must pass in the browser."""

from axe_playwright_python.sync_playwright import Axe

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 900}
LOOKS = [(viewport, scheme) for viewport in (PHONE, DESKTOP) for scheme in ("light", "dark")]


def accessibility_faults(page):
    """Return what axe-core's default rules (WCAG A and AA, and its best practices) find, as rule and element."""
    violations = Axe().run(page).response["violations"]
    return [(rule["id"], node["html"][:200]) for rule in violations for node in rule["nodes"]]


def assert_usable_in_every_look(page):
    """Check the page as it stands at both widths and in both themes."""
    for viewport, scheme in LOOKS:
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], (viewport, scheme)
        assert accessibility_faults(page) == [], (viewport, scheme)
