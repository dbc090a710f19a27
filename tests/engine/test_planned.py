"""Rollouts and a technician's visit, from the command line and Slack to the nodes."""

import json

import pytest

from nodeward.model.nodes import GPU
from tests.builders import LOST, alert
from tests.engine.test_chat import card_with, press
from tests.rig import until

TRAINER = [{"name": "main", "image": "trainer", "resources": {"limits": {GPU: "4"}}}]


async def test_a_rollout_shows_its_plan_asks_and_takes_the_idle_node_first(rig):
    busy, idle = await rig.start(2)
    job = await rig.pod(busy, "llm", containers=TRAINER)
    asked = {"name": "kernel", "selector": f"pool={rig.name}"}
    for wrong, why in (
        ({"runbook": "isolate"}, "opens a ticket"),
        ({"runbook": "nonesuch"}, "has no runbook"),
        ({"maxUnavailable": 0}, "at least one node"),
        ({"name": "<b>"}, "63 letters"),
        ({"racks": [[idle.name, "a-stranger"]]}, "have changed since the plan"),
    ):
        refused = await rig.call("POST", "rollouts/start", asked | wrong)
        assert refused.is_client_error
        assert why in refused.text

    plan = await rig.cli("rollout", "start", "kernel", "-l", asked["selector"], "--plan")
    assert f"{rig.name}-llm: 4 GPUs on 1 node" in plan
    assert f"{idle.name} is the canary" in plan
    assert not (await rig.status())["rollouts"]

    (await rig.call("POST", "rollouts/start", asked)).raise_for_status()
    await rig.released(idle)
    await rig.released(busy)
    assert idle.uncordons[0] < busy.cordons[0]
    assert not job()


@pytest.mark.slow
async def test_a_rollout_has_one_thread_whose_buttons_stop_it(rig, slack):
    first, second = await rig.start(2, config={"slack": slack.settings})
    first.ignores_reboots = True
    start = ("rollout", "start", "kernel", "--selector", f"pool={rig.name}")
    assert "Add --yes" in await rig.cli(*start, status=1)
    await rig.cli(*start, "--yes", "--reason", "<!channel> CVE")
    card = await card_with(slack, "rollout-pause", f"{first.name}: rebooting")
    assert f"{first.name} will finish" in await press(slack, rig, card.buttons["rollout-pause"])
    await rig.fleet.boot(first)
    # Only an admin may resume, and the config lists none.
    assert [*(await card_with(slack, "rollout-cancel", "1 of 2 done")).buttons] == [
        "rollout-cancel"
    ]
    assert not second.cordons

    await rig.cli("rollout", "resume", "kernel")
    view = json.loads(await rig.cli("rollout", "status", "kernel", "--watch", "--json"))
    assert (view["phase"], view["done"]) == ("done", [first.name, second.name])
    await until(lambda: "2 done" in card.text and not card.buttons)
    assert (slack.threads, slack.pings) == ([card], [])


@pytest.mark.slow
async def test_a_node_that_is_taken_out_shows_everywhere_and_comes_back(rig):
    (machine,) = await rig.start()
    job = await rig.pod(machine, "llm")
    said = await rig.cli("take-out", "-l", f"pool={rig.name}", "--reason", "cable [7]")
    assert f"applies to 1 node: {rig.name}/{machine.name}" in said
    await rig.waits(machine, "cable [7]", "taken-out")
    await rig.fire(alert(LOST, machine))
    assert not job()
    assert "cable [7]" in await rig.cli("show", machine.name)
    assert "bring-back" in await rig.cli("status")
    metrics = (await rig.http.get(f"{rig.url}/metrics")).text
    assert f'nodeward_maintenance_nodes{{cluster="{rig.name}"}} 1.0' in metrics

    await rig.cli("bring-back", machine.name)
    await rig.released(machine, reboots=0)
    assert not rig.panel.tickets(machine)
