"""Pages in a real browser. A test module takes the fixtures with

from tests.browser import browser, page  # noqa: F401
"""

import shutil

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright's running event loop would break later uses of asyncio.
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script throws an error or opens a dialog."""
    tab = browser.new_page(viewport={"width": 1200, "height": 900})
    problems = []
    tab.on("pageerror", lambda error: problems.append(str(error)))
    tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield tab
    tab.close()
    assert not problems


def overflows(page):
    """Whether the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def serious_faults(page):
    """What axe-core finds serious or critical, as its rules with their first few elements."""
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    return {
        fault["id"]: [node["html"][:200] for node in fault["nodes"][:3]]
        for fault in axe.run(page).response["violations"]
        if fault["impact"] in ("serious", "critical")
    }
