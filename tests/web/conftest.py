import shutil

import pytest

from support.service import PATIENCE, running_service

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # These draw the browser's own window as web pages, which costs a quarter of the tests' time.
    # The flag replaces Playwright's list, from which the second line comes.
    "--disable-features=InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "PaintHolding,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,AimEnabled",
]


@pytest.fixture
def api(tmp_path):
    with running_service(tmp_path / "service.db") as api:
        yield api


# By module: Playwright keeps an event loop running in this thread for as long as it is open.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    executable = next(found, None)
    if executable is None:
        pytest.skip("needs Chromium on PATH: apt-get install chromium")
    playwright.expect.set_options(timeout=PATIENCE * 1000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def complaints():
    """Script errors, breaches of the content security policy and failed requests."""
    return []


@pytest.fixture(scope="module")
def tab(browser):
    """Shared, since a new one starts with cold caches."""
    allowed = ["clipboard-read", "clipboard-write"]
    page = browser.new_context(permissions=allowed).new_page()
    page.set_default_timeout(PATIENCE * 1000)
    return page


@pytest.fixture
def page(tab, complaints):
    """Fails its test on any complaint that the test has not taken out of the list."""
    listeners = {
        "pageerror": lambda error: complaints.append(str(error)),
        "console": lambda said: said.type == "error" and complaints.append(said.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 900, "height": 500})
    yield tab
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
