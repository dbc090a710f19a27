"""Renews the picture in docs/rehearsal.md: python -m tests.rehearsal.picture PUBLIC_TRACE"""

import asyncio
import sys
import tempfile
from pathlib import Path

from nodeward.faults.catalog import CATALOGUE, MONITOR_BROKEN
from tests.browser import open_browser
from tests.rehearsal.kit import nodeward

PICTURE = Path(__file__).parents[2] / "docs/images/rehearsal.png"
POLICY = """\
apiVersion: nodeward.dev/v1
kind: NodeHealer
metadata: {{name: gpu}}
spec:
  nodeSelector: {{matchLabels: {{pool: gpu}}}}
  unhealthyConditions: {conditions}
  nodeHealingPolicy: {budgets}
"""


def rehearse(trace, folder):
    conditions = [{"type": name} for name in CATALOGUE if name != MONITOR_BROKEN]
    flags = ["--nodes", 400, "--otherwise", "GPUXIDWarningError", "--html", folder / "page.html"]
    for name, budgets in (("all", {}), ("tight", {"maxUnavailable": "1%"})):
        (folder / f"{name}.yaml").write_text(POLICY.format(conditions=conditions, budgets=budgets))
        flags += ["--policy", folder / f"{name}.yaml"]
    nodeward("rehearse", trace, *flags)
    return folder / "page.html"


async def photograph(file):
    async with open_browser() as browser:
        page = await browser.new_page(viewport={"width": 1200, "height": 1150})
        await page.goto(file.as_uri())
        await page.screenshot(path=PICTURE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(photograph(rehearse(sys.argv[1], Path(temporary))))
