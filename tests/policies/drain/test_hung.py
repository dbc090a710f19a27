"""What follows a drain that leaves a hung pod behind."""

import pytest

from nodeward.model.runbooks import HEAL, ISOLATE, RESET, Runbook, Step
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation import transitions
from nodeward.policies.remediation.activities import Target
from nodeward.policies.spec.drains import PodRule
from tests.policies.remediation.test_transitions import opened

HUNG = Pod("ml", "train", "hung", terminating=True)
NO_REMEDY = Runbook(name="look", steps=[Step.CORDON, Step.DRAIN, Step.VERIFY, Step.UNCORDON])


@pytest.mark.parametrize(
    ("runbook", "then"),
    [
        (HEAL, Step.REBOOT),
        (RESET, Step.REBOOT),
        (ISOLATE, Step.AWAIT_PERSON),
        (Runbook(name="mild", steps=RESET.steps, ladder=[Step.TICKET]), Step.TICKET),
        (NO_REMEDY, Step.TICKET),
    ],
)
def test_only_a_new_boot_or_a_person_follows_a_hung_pod(runbook, then):
    state = opened(runbook)
    while state.step is not Step.DRAIN:
        state.advance()
    while state.step is Step.DRAIN:
        transitions.hung(state, [HUNG], "Drained.", 5)
    assert (state.step, state.hung) == (then, ["hung"])


def test_a_remedy_goes_ahead_only_past_the_pods_that_the_drain_passed_over():
    target = Target("n", "u", "i", "b", 0, 0, False, [PodRule(namespaces=["agents"])], ["hung"])
    successor, late = Pod("ml", "train", "new"), Pod("ml", "late", "late", terminating=True)
    pods = [HUNG, Pod("agents", "agent", "agent"), successor, late]
    assert target.in_the_way(pods) == [successor, late]
