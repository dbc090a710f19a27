"""The fleet's workflow on a real Temporal."""

import json

import pytest
import yaml

from nodeward import names
from nodeward.adapters.temporal.connection import connect
from nodeward.programs.process import free_port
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


@pytest.mark.slow
async def test_own_policies_do_not_wait_for_the_node_healers_of_a_cluster_that_is_down(rig):
    (machine,) = await rig.prepare(cluster={"policies": ["policy.yaml"]}, config={"policies": []})
    kubeconfig = yaml.safe_load(rig.lab.kubernetes.kubeconfig("engine").read_text())
    kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (rig.folder / "down.kubeconfig").write_text(json.dumps(kubeconfig))
    down = {"name": "down", "kubernetes": {"kubeconfig": "down.kubeconfig", "nodeHealers": True}}
    rig.config["clusters"].append(down)
    (rig.folder / "nodeward.yaml").write_text(json.dumps(rig.config))
    await rig.run()

    await rig.fire(alert(LOST, machine, cluster=rig.name))

    await rig.released(machine)
    assert (await rig.status())["incomplete"] == ["down"]
    # A NodeHealer that is not known yet may match it.
    assert (await rig.post(alert("LinkDown", node="n", cluster="down"))).status_code == 503
