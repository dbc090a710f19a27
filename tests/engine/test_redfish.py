"""The whole engine against a stand-in BMC."""

import pytest

from nodeward.adapters.power.identity import MACHINE_ID
from nodeward.adapters.schedulers.kubernetes.objects import BMC
from tests.adapters.power.bmcs import Bmc, serving
from tests.adapters.power.rigs import HOST, PASSWORD, SYSTEM_UUID, make_certificate
from tests.builders import LOST, alert


def cycled_by(bmc):
    redfish = {"allowedAddresses": HOST, "port": bmc.port, "caFile": str(bmc.certificate)}
    return {"powerCycle": {"redfish": redfish | {"user": "nodeward", "password": PASSWORD}}}


@pytest.mark.slow
@pytest.mark.parametrize("then", ["restart", "handover"])
async def test_an_engine_killed_between_off_and_on_leaves_no_machine_off(rig, tmp_path, then):
    async with serving(Bmc, make_certificate(tmp_path, "bmc")) as bmc:
        machine = await rig.add_machine()
        await rig.patch(machine, {BMC: HOST}, {MACHINE_ID: SYSTEM_UUID})
        await rig.start(0, cluster=cycled_by(bmc), process=True, timeouts={"verify": "1s"})
        assert "the node's own machine" in await rig.cli("check", "--node", machine.name)
        assert "No cluster has" in await rig.cli("check", "--node", "absent", status=1)
        assert bmc.resets == []

        machine.break_gpu(LOST, incurable=True)
        await rig.fire(alert(LOST, machine))
        await rig.until(lambda: bmc.power == "Off")
        await rig.pause()
        await rig.command("abort", machine)
        rig.processes[0].kill()
        assert bmc.resets == ["ForceOff"]

        if then == "restart":
            await rig.spawn()
        else:
            assert "powered it on again" in await rig.cli("handover")
        await rig.until(lambda: bmc.power == "On", within=60)
        assert bmc.resets == ["ForceOff", "On"]
        await rig.patch(machine, {BMC: None}, {MACHINE_ID: None})


@pytest.mark.slow
async def test_a_machine_that_was_switched_off_stays_off_until_a_retry(rig, tmp_path):
    async with serving(Bmc, make_certificate(tmp_path, "bmc")) as bmc:
        machine = await rig.add_machine()
        await rig.patch(machine, {BMC: HOST}, {MACHINE_ID: SYSTEM_UUID})
        not_ready = [{"type": "NodeNotReady", "durationTime": "1s"}]
        timeouts = {"deadKubelet": "1s"}
        await rig.start(0, cluster=cycled_by(bmc), timeouts=timeouts, unhealthyConditions=not_ready)
        await rig.pod(machine, "job")

        bmc.power, machine.up = "Off", False
        await rig.fleet.report(machine)
        await rig.waits(machine, "The machine is off", phase="needs-person")
        assert bmc.resets == []

        await rig.command("retry", machine)
        await rig.waits(machine, "new boot ID")
        assert bmc.resets == ["On"]
        machine.boot()
        await rig.fleet.report(machine)
        await rig.closed(machine)
        await rig.patch(machine, {BMC: None}, {MACHINE_ID: None})
