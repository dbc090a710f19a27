"""Faults beyond the GPU, from the simulated exporters through real Prometheus to their runbooks."""

from functools import partial

import pytest

from nodeward.faults.hosts import SYMPTOMS
from nodeward.lab.node_exporter import READINGS
from tests.builders import alert

HEALED = ["NodeKernelFault", "NodeFilesystemReadOnly", "RDMALinkDown", "RDMALinkDegraded"]


async def until_seen_healthy(rig, machine, fault):
    """Some rules fire only for a part that they have recorded as healthy."""
    symptoms = [s for s in SYMPTOMS[fault] if s.memory and s.metric == READINGS[fault][0]]
    for series in [s.memory for s in symptoms] + [s.total_memory for s in symptoms if s.total]:
        query = f'count_over_time({series}{{node="{machine.name}"}}[1h])'
        await rig.until(partial(rig.prometheus_has, query))


@pytest.mark.slow
@pytest.mark.usefixtures("alerting")
async def test_each_is_healed_or_isolated_and_then_verified_from_its_readings(rig):
    rig.port = rig.lab.engine_port
    listed = [{"type": fault, "durationTime": "0s"} for fault in READINGS]
    *faulty, bystander = await rig.start(10, config=rig.prometheus, unhealthyConditions=listed)
    by_fault = dict(zip(READINGS, faulty, strict=True))
    for fault, machine in by_fault.items():
        await until_seen_healthy(rig, machine, fault)
    for fault, machine in by_fault.items():
        machine.break_gpu(fault)

    for fault, machine in by_fault.items():
        if fault not in HEALED:
            assert (await rig.waits(machine, phase="awaiting-repair"))["faults"] == [fault]
            machine.repair()
            await rig.fleet.boot(machine)
            await rig.command("repaired", machine)
    for fault, machine in by_fault.items():
        await rig.released(machine, reboots=int(fault in HEALED))
        assert f"{READINGS[fault][0]} show {fault} gone" in await rig.timeline(machine)
    assert not bystander.cordons


@pytest.mark.slow
async def test_a_policys_own_type_is_verified_by_its_expr_while_its_alert_still_fires(rig):
    expr = "increase(problem_counter[1h]) > 0"
    own = {"type": "Oopses", "runbook": "heal", "expr": expr, "durationTime": "0s"}
    cured, incurable = await rig.start(
        2, config=rig.prometheus, unhealthyConditions=[own], timeouts={"verify": "8s"}
    )
    cured.break_gpu("NodeKernelFault")
    incurable.break_gpu("NodeKernelFault", incurable=True)
    await rig.until(lambda: rig.prometheus_has(f'problem_counter{{node="{cured.name}"}} > 20'))
    await rig.fire(alert("Oopses", cured), alert("Oopses", incurable))
    await rig.released(cured)
    assert "Fresh readings of problem_counter show Oopses gone" in await rig.timeline(cured)
    await rig.until(lambda: rig.panel.tickets(incurable))
    assert "Oopses still shows" in await rig.timeline(incurable)
