"""The fleet page in front of a real engine."""

import pytest

from tests.builders import LOST, alert
from tests.rig import API_TOKEN
from tests.server.page.steps import press, shows, visit


@pytest.mark.slow
async def test_a_retry_heals_after_a_repair_that_did_not_help_and_the_timeline_is_kept(
    rig, browser
):
    (machine,) = await rig.start(rule={"approve": ["reboot"]}, timeouts={"verify": "5s"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, phase="awaiting-approval")
    machine.break_gpu(LOST)
    await rig.fleet.report(machine)
    await rig.command("abort", machine)
    await rig.waits(machine, phase="aborted")
    await rig.command("repaired", machine)
    await rig.waits(machine, "back to the runbook", phase="awaiting-repair")

    async with await browser.new_page(has_touch=True) as page:
        await visit(page, rig, f"#node={rig.name}/{machine.name}", API_TOKEN)
        for label in ("Retry", "Approve reboot"):
            await press(page, label, reason="once more")
            await page.click("dialog .primary")
        await rig.released(machine)
        await page.click(".past summary")
        await shows(page, ".past .event", "asked for another try (reason: once more)")
