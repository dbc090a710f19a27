"""Drains that cannot finish."""

import pytest

from nodeward.lab.fleet import PHASE_LABEL
from tests.builders import LOST, alert
from tests.gangs import owner, worker


async def test_a_disruption_budget_is_named_and_respected(rig):
    (machine,) = await rig.start()
    database, other = await rig.pod(machine, "db"), await rig.pod(machine, "other")
    budget = await rig.protect("db")
    await rig.fire(alert(LOST, machine))

    name = f"{rig.name}-db"
    await rig.waits(machine, f"default/{name} is protected by PodDisruptionBudget keep-{name}")
    assert database()
    assert not other()
    assert not machine.reboots
    await rig.api.call("DELETE", budget)
    await rig.released(machine)


async def test_a_blocked_drain_goes_to_a_person_and_frees_its_slot(rig):
    blocked, behind = await rig.start(2, budget={"maxHealConcurrency": 1}, timeouts={"drain": "2s"})
    database = await rig.pod(blocked, "db")
    budget = await rig.protect("db")
    await rig.fire(alert(LOST, blocked, ago=5), alert(LOST, behind))

    await rig.released(behind)
    await rig.waits(blocked, f"keep-{rig.name}-db", phase="needs-person")
    (ticket,) = await rig.until(lambda: rig.panel.tickets(blocked))
    assert f"keep-{rig.name}-db" in ticket["body"]
    assert database()

    await rig.api.call("DELETE", budget)
    await rig.command("retry", blocked)
    await rig.released(blocked)
    (closed,) = await rig.until(lambda: rig.panel.tickets(blocked, "closed"))
    assert closed["key"] == ticket["key"]


async def test_two_budgets_on_one_pod_are_both_named(rig):
    (machine,) = await rig.start()
    database = await rig.pod(machine, "db")
    await rig.protect("db")
    await rig.protect("db", suffix="-too")
    await rig.fire(alert(LOST, machine))

    name = f"keep-{rig.name}-db"
    await rig.waits(machine, f"more than one PodDisruptionBudget ({name}, {name}-too)")
    assert database()


async def test_a_pod_with_no_owner_follows_the_policy(rig):
    (machine,) = await rig.start(timeouts={"drain": "2s"})
    notebook = await rig.pod(machine, "notebook", owner=None)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "notebook has no owner", phase="needs-person")
    assert notebook()

    await rig.stop()
    rig.write_policy(drain={"podsWithoutOwner": "evict"})
    await rig.run()
    await rig.command("retry", machine)
    await rig.released(machine)
    assert not notebook()


async def test_a_pod_that_arrives_during_the_drain_is_evicted_too(rig):
    (machine,) = await rig.start()
    await rig.pod(machine, "slow", labels={PHASE_LABEL: "Stuck"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "slow is shutting down")

    latecomer = await rig.pod(machine, "late", labels={PHASE_LABEL: "Stuck"})
    await rig.until(lambda: not latecomer())
    assert not machine.reboots
    for name in ("slow", "late"):
        path = f"/api/v1/namespaces/default/pods/{rig.name}-{name}"
        await rig.api.call("DELETE", path, {"gracePeriodSeconds": 0})
    await rig.released(machine)


async def test_a_pod_that_arrives_after_the_drain_stops_the_reboot(rig):
    (machine,) = await rig.start(rule={"approve": ["reboot"]})
    await rig.fire(alert(LOST, machine))
    asked = (await rig.waits(machine, phase="awaiting-approval"))["approval"]
    latecomer = await rig.pod(machine, "late")
    await rig.command("approve", machine, approval=asked["id"])

    await rig.released(machine)
    assert not latecomer()
    assert "A pod has arrived since the drain" in await rig.timeline(machine)


@pytest.mark.slow
async def test_a_hung_pod_is_rebooted_away_and_no_reset_is_tried_under_it(rig):
    (machine,) = await rig.start(rule={"runbook": "reset"}, timeouts={"deadKubelet": "100ms"})
    stuck = {"labels": {PHASE_LABEL: "Stuck"}, "terminationGracePeriodSeconds": 1}
    await worker(rig, machine, "train", owner("Job", "train"), **stuck)
    await rig.fire(alert(LOST, machine, gpu="0"))

    await rig.released(machine)
    timeline = await rig.timeline(machine)
    assert f"long after the grace period: default/{rig.name}-train" in timeline
    assert "resetGpu" not in timeline


@pytest.mark.slow
async def test_a_pod_that_the_policy_leaves_in_place_stops_no_reboot(rig):
    rules = [{"selector": {"matchLabels": {"role": "agent"}}}]
    (machine,) = await rig.start(drain={"leaveInPlace": rules})
    agent = await rig.pod(machine, "agent", labels={"role": "agent"})
    job = await rig.pod(machine, "job")
    await rig.fire(alert(LOST, machine))

    await rig.released(machine)
    assert agent() and not job()
    # The lab does not know the policy.
    assert rig.fleet.harm.pop() == f"{machine.name} was rebooted under {rig.name}-agent"
