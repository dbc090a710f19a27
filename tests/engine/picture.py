"""Renews the picture in docs/audit.md: `pytest tests/engine/picture.py`."""

from nodeward.model.links import Links
from tests.builders import LOST, alert
from tests.server.page.screenshots import IMAGES
from tests.temporal_ui import open_workflow


async def test_take_the_picture(rig, browser):
    rig.name = "prod"
    machine = await rig.add_machine("gpu-042")
    await rig.start(0, rule={"approve": ["reboot"]})
    await rig.pod(machine, "trainer")
    await rig.fire(alert(LOST, machine, xid="79"))
    await rig.waits(machine, phase="awaiting-approval")
    size = {"viewport": {"width": 1400, "height": 900}, "device_scale_factor": 0.8}
    async with await browser.new_context(**size) as context:
        link = Links(temporal_ui=rig.temporal.ui_url).workflow(rig.name, machine.name)
        page = await open_workflow(context, link)
        await page.get_by_text("User Metadata").click()
        await (
            page.frame_locator("iframe")
            .last.get_by_text("Waiting for an approval to reboot")
            .wait_for()
        )
        await page.screenshot(path=IMAGES / "temporal-ui.png")
