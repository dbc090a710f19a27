"""The fleet's workflow on a real Temporal."""

import pytest

from nodeward import names
from nodeward.adapters.temporal.connection import connect
from tests.builders import LOST, alert


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_ending_the_fleets_workflow_buys_no_budget(rig, ending):
    first, second = await rig.start(2, config={"limits": {"maxHealNodesPerHour": 1}})
    fleet = (await connect(rig.temporal.settings)).get_workflow_handle(names.FLEET_ID)
    try:
        await rig.fire(alert(LOST, first))
        await rig.released(first)
        await getattr(fleet, ending)()

        await rig.fire(alert(LOST, second))

        await rig.waits(second, "maxHealNodesPerHour is 1 across all clusters")
        assert not second.reboots
    finally:
        # The next test's cluster would share this budget.
        await rig.stop()
        await fleet.terminate()
