"""Leaving nodeward, or losing its Temporal, strands nothing that it had changed for a while."""

import json

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import AUTOSCALER_MARKS, HOLD
from nodeward.programs.process import free_port
from tests.adapters.tickets.standins import READABLE
from tests.builders import ECC, LOST, PCIE, alert
from tests.engine.kubelet import kubelet_of
from tests.engine.test_task_pods import OPERATOR, UUID, labels_of, task_pods_left
from tests.gangs import Kueue


@pytest.mark.slow
async def test_handover_undoes_what_was_temporary_and_lists_the_rest(rig, alertmanager):
    kueue = Kueue(rig, "v1beta2")
    async with kueue.installed(), kubelet_of(rig) as kubelet, READABLE[0]() as tracker:
        kueue.is_up, kubelet.program = False, lambda machine, pod: None
        resetting = await rig.add_machine(labels=OPERATOR)
        silences = {"url": alertmanager, "silence": True}
        _, ticketed, draining, rebooting, healthy = await rig.start(
            4,
            process=True,
            config={"tickets": tracker.settings, "alertmanager": silences},
            rules={PCIE: {"runbook": "reset"}},
        )
        rebooting.ignores_reboots = True
        await rig.patch(ticketed, {AUTOSCALER_MARKS[0]: "false"})
        await kueue.job("llm", [draining], gpus=1)
        await rig.fire(alert(PCIE, resetting, UUID=UUID), alert(ECC, ticketed))
        await rig.fire(alert(LOST, draining), alert(LOST, rebooting))

        async def silences():
            found = (await rig.http.get(f"{alertmanager}/api/v2/silences")).json()
            return [
                s for s in found if rebooting.name in str(s) and s["status"]["state"] == "active"
            ]

        async def is_under_way():
            begun = kubelet.ran("reset") and tracker.tickets and rebooting.reboots
            return begun and await silences() and not await kueue.is_active("llm")

        await rig.until(is_under_way)
        rig.processes[0].kill()
        gone = rig.config | {"temporal": {"address": f"127.0.0.1:{free_port()}"}}
        (rig.folder / "nodeward.yaml").write_text(json.dumps(gone))

        output = await rig.cli("handover")
        assert "restored the GPU Operator's labels" in output and "may still happen" in output
        assert await labels_of(rig, resetting) == OPERATOR
        assert await kueue.is_active("llm") and not await silences()
        await rig.until(lambda: not task_pods_left(rig) and not rig.fleet.pods_on(rebooting))
        marks = (await rig.node(ticketed))["metadata"]["annotations"]
        assert marks.keys() == {HOLD, AUTOSCALER_MARKS[0]} and marks[AUTOSCALER_MARKS[0]] == "false"

        again = json.loads(await rig.cli("handover", "--json"))
        held = {row["node"]: row for row in again["held"] if row["node"].startswith(rig.name)}
        assert (again["undone"], again["problems"]) == ([], [])
        assert held.keys() == {machine.name for machine in rig.machines if machine is not healthy}
        assert all(machine.cordoned for machine in rig.machines if machine is not healthy)
        assert held[ticketed.name]["ticketUrl"].startswith(tracker.url)
