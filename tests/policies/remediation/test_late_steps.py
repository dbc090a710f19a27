"""An approved step whose activity has had to wait for a worker."""

from types import SimpleNamespace

import pytest

from nodeward.activities.steps import StepActivities
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from tests.policies.remediation.workflow import Workflow


async def no_refusal(*_):
    return None


@pytest.mark.parametrize("step", [Step.DRAIN, Step.REBOOT, Step.UNCORDON])
async def test_an_approval_that_has_expired_meanwhile_is_asked_for_again(step, monkeypatch):
    flow = Workflow(approve=[step])
    while not flow.machine.state.approval:
        flow.reach("verify" if step is Step.UNCORDON else "drain")
        flow.end(*flow.doing)
    flow.assign(Verb.APPROVE, flow.progress.approval.id, permit=2)
    (started,) = flow.running.values()
    services = SimpleNamespace(clearance=no_refusal, read_switch=no_refusal)
    activities = StepActivities(services, services)
    monkeypatch.setattr("time.time", lambda: flow.now)
    assert not await activities._cleared(started.input.target, step)

    flow.now += flow.assignment.timeouts.approval + 1
    refusal = await activities._cleared(started.input.target, step)
    flow.end(step, refusal.result, reason=refusal.reason)
    flow.wait(1)
    if step is Step.UNCORDON:
        flow.end("verify")
    assert (flow.progress.phase, flow.doing) == (Phase.AWAITING_APPROVAL, [])
