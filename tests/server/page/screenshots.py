"""Renews the pictures in docs/fleet-page.md. With --time, measures a large fleet in their place."""

import asyncio
import statistics
import sys
from pathlib import Path

from tests.browser import open_browser
from tests.server.page.scenes import bad_night, large_fleet
from tests.server.page.site import Site, serving, with_extras
from tests.server.page.steps import shows, visit

IMAGES = Path(__file__).parents[3] / "docs" / "images"
DESKTOP = {"viewport": {"width": 1280, "height": 870}, "device_scale_factor": 0.85}
PHONE = {"viewport": {"width": 390, "height": 780}, "device_scale_factor": 1.5, "is_mobile": True}

# From the last byte of the data to the first frame that shows all of it.
_STOPWATCH = """
new MutationObserver((_, observer) => {
  if (document.getElementById("age")?.textContent !== "Live") return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => {
    const data = performance.getEntriesByType("resource").filter(r => r.name.includes("/api/"));
    window.measured = {
      "ms to draw": performance.now() - Math.max(...data.map(r => r.responseEnd)),
      "ms in all": performance.now(),
      "kB of data": data.reduce((sum, r) => sum + r.encodedBodySize, 0) / 1000,
      elements: document.querySelectorAll("*").length,
    };
  }));
}).observe(document, {subtree: true, childList: true});
"""


async def take_pictures(browser):
    site = bad_night()
    async with serving(site.app) as site.url:
        page = await browser.new_page(**DESKTOP)
        await visit(page, site)
        await page.screenshot(path=IMAGES / "fleet-desktop.png")
        await visit(page, site, "#report=30")
        await shows(page, ".plot", "GPU-hours")
        await page.screenshot(path=IMAGES / "fleet-report.png")
        page = await browser.new_page(**PHONE, color_scheme="dark")
        with with_extras():
            await visit(page, site, "#node=lab/gpu-042")
            await shows(page, ".past", "GPU")
            await page.screenshot(path=IMAGES / "fleet-phone.png")


async def measure(browser, faulty):
    site, runs = Site(large_fleet(faulty=faulty)), []
    async with serving(site.app) as site.url:
        for _ in range(5):
            async with await browser.new_page(**PHONE) as page:
                await page.add_init_script(_STOPWATCH)
                await visit(page, site)
                await shows(page, ".rack", "r0")
                runs.append(
                    await (await page.wait_for_function("() => window.measured")).json_value()
                )
    medians = (f"{statistics.median(run[key] for run in runs):.0f} {key}" for key in runs[0])
    sys.stdout.write(f"5,000 nodes, {faulty:,} incidents: {', '.join(medians)}\n")


async def main():
    async with open_browser() as browser:
        if "--time" not in sys.argv:
            await take_pictures(browser)
            return
        for faulty in (0, 5000):
            await measure(browser, faulty)


if __name__ == "__main__":
    asyncio.run(main())
