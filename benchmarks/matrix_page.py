"""How large is the matrix page, and how quickly does it filter?

    python benchmarks/matrix_page.py [URL] [--screenshot FILE.png]

Without a URL it serves 8 targets whose every cell has a status at random, which compresses worse
than a real matrix. Needs Playwright, and Chromium on PATH. A filter's cost is the processor time
of the page's main thread, so other load on the machine changes it little.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import Page, sync_playwright

from opmatrix.opdb.names import STATUSES
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import select
from opmatrix.service.context import Service
from opmatrix.service.database import Database
from opmatrix.service.server import LOOPBACK, listen, serving, url_of
from opmatrix.service.tables import now
from opmatrix.web.site import create_site

TARGETS = 8
REPEATS = 3  # of turning a filter on and off
TRANSFERRED = """() => ["navigation", "resource"]
    .flatMap((kind) => performance.getEntriesByType(kind))
    .reduce((sum, entry) => sum + entry.encodedBodySize, 0)"""
TOGGLE = """async (field) => {
    if (field.type === "checkbox") field.checked = !field.checked;
    else field.value = field.value ? "" : "s";
    field.dispatchEvent(new Event("input", { bubbles: true }));
    const busy = () => document.getElementById("matrix").ariaBusy === "true";
    let frames = 0;
    do await new Promise(requestAnimationFrame);
    while (++frames && busy());
    await new Promise((done) => setTimeout(done));  // until the last frame is drawn
    return frames;
}"""
FILTERS = {
    "search": "[name=q]",
    "family": "[value=reduction]",
    "dtype": "[value=bfloat16]",
    "check": "[value=grad]",
    "status": "[value=failing]",
    "suite": "[value=vulkan]",
    "disagree": "[name=disagree]",
}


@contextmanager
def filled_service() -> Iterator[str]:
    chance, cells, moment = random.Random(0), list(map(dict, select())), now().isoformat()
    with (
        TemporaryDirectory() as folder,
        Database(Path(folder) / "service.db") as database,
        listen(LOOPBACK, 0) as listener,
        serving(create_site(Service(database, local=True)), listener),
        httpx.Client(base_url=url_of(listener), timeout=600, trust_env=False) as client,
    ):
        for name in map("chip-{}".format, range(TARGETS)):
            report = {"started": moment, "finished": moment, "complete": True, "settings": {}}
            report["targets"] = [{"backend": name, "device": "none", "revision": revision()}]
            report["results"] = [
                cell | {"backend": name, "status": chance.choice(STATUSES)} for cell in cells
            ]
            client.post("/api/v1/reports", json=report).raise_for_status()
        client.get("/")  # the first viewer waits for the reading that all share
        yield url_of(listener)


def measure(page: Page) -> None:
    targets, rows = (page.locator(selector).count() for selector in (".target", "[data-op]"))
    print(f"{rows} rows by {targets} targets: {page.evaluate(TRANSFERRED) / 1000:.0f} KB in all")
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return sum(x["value"] for x in metrics if x["name"] == "TaskDuration")

    def toggle(selector: str) -> tuple[float, float]:
        before = spent()
        frames = page.eval_on_selector(selector, TOGGLE)
        milliseconds = (spent() - before) * 1000
        return milliseconds, milliseconds / frames

    for name, selector in FILTERS.items():
        totals, by_frame = zip(*(toggle(selector) for _ in range(2 * REPEATS)), strict=True)
        print(f"{name:9}{mean(totals):4.0f} ms in all, {mean(by_frame):3.0f} ms a frame")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--screenshot", help="save a picture, and measure nothing")
    options = parser.parse_args()
    service = nullcontext(options.url) if options.url else filled_service()
    with service as url, sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-background-networking"],
        )
        size = (1440, 730) if options.screenshot else (1920, 1080)
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.goto(url)
        page.wait_for_selector("#matrix[aria-busy=false]")
        if options.screenshot:
            page.screenshot(path=options.screenshot)
        else:
            measure(page)


if __name__ == "__main__":
    main()
