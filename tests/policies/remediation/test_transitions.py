"""Runbooks, and a remediation's answer to `abort` and `retry` in every phase."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from nodeward.model.audit import Action
from nodeward.model.incidents import Command, Evidence, Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import HEAL, ISOLATE, REMEDIES, RESTART_PLUGIN, Runbook, Step
from nodeward.policies.drain.jobs import Job
from nodeward.policies.messages import Assignment
from nodeward.policies.remediation import approvals, transitions
from nodeward.policies.remediation.review import review
from nodeward.policies.spec.policy import Spec
from nodeward.views.sentences import text
from tests.builders import ECC, LOST, spec


@pytest.mark.parametrize(
    ("steps", "ladder", "complaint"),
    [
        ("cordon reboot verify uncordon", None, "reboot needs a drain before it"),
        ("cordon powerCycle drain verify uncordon", None, "powerCycle needs a drain before it"),
        ("cordon replace", None, "replace needs a drain before it"),
        ("cordon drain reboot uncordon", None, "uncordon needs a verify"),
        ("cordon drain verify reboot uncordon", None, "uncordon needs a verify"),
        ("uncordon", None, "uncordon needs a verify"),
        ("cordon drain awaitRepair verify uncordon", None, "needs a ticket"),
        ("drain reboot verify uncordon", None, "steps must be"),
        ("cordon drain reboot", None, "steps must be"),
        ("cordon drain reboot reboot verify uncordon", None, "steps must be"),
        ("cordon drain reboot verify uncordon", ["reboot"], "a ladder climbs"),
        ("cordon drain reboot verify uncordon", ["ticket", "powerCycle"], "a ladder climbs"),
        ("cordon ticket drain awaitRepair verify uncordon", ["replace"], "a ladder climbs"),
    ],
)
def test_an_unsafe_runbook_is_refused(steps, ladder, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Runbook.model_validate({"name": "mine", "steps": steps.split(), "ladder": ladder})


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [
        ({"type": LOST, "runbook": "isolat"}, 'did you mean "isolate"'),
        ({"type": "FanStopped", "runbook": "heal"}, "needs matchers and a runbook"),
        ({"type": "FanStopped", "runbook": "heal", "matchers": [{}]}, "match every alert"),
    ],
)
def test_a_fault_type_must_be_whole(condition, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Spec.model_validate(spec(unhealthyConditions=[condition]))


def detail(said):
    return Reason("Detail", detail=said)


def evidence(fault, since=0):
    return Evidence(f"{fault}-{since}", fault, since, since, since)


def opened(runbook=HEAL, **more):
    assignment = Assignment(
        1, "lab", "n0", "i", faulty_boot="b", current_boot="b", due=[evidence(LOST)]
    )
    runbooks = {LOST: runbook, ECC: ISOLATE}
    state = transitions.new_remediation(
        replace(assignment, runbooks=runbooks, remedies=list(REMEDIES), **more)
    )
    review(state, 1)
    return state


def tell(state, verb=None, **changes):
    commands = [Command(state.last_command + 1, verb, "on-call", 50)] if verb else []
    state.assignment = replace(state.assignment, commands=commands, **{"aborted_by": "", **changes})
    review(state, 50)


def bring_to(state, phase):
    if phase == "drain":
        return
    transitions.drained(state, "Drained.", 2)
    if phase == "approval":
        approvals.ask(state, Step.REBOOT, 3)
    state.rebooting = phase == "rebooting"
    if phase in ("verify", "uncordon", "powerCycle", "person"):
        transitions.booted(state, "b2", 4, 4, by_us=True)
    if phase == "uncordon":
        transitions.verified(state, "Verified.", 5)
    if phase in ("powerCycle", "person"):
        transitions.verification_failed(state, detail("no"), 5, unknown=phase == "person")
        state.advance()


@pytest.mark.parametrize(
    ("phase", "resumes_at"),
    [
        ("drain", Step.DRAIN),
        ("approval", Step.REBOOT),
        ("rebooting", Step.REBOOT),
        ("verify", Step.VERIFY),
        ("uncordon", Step.VERIFY),
        ("powerCycle", Step.POWER_CYCLE),
        ("person", Step.VERIFY),
    ],
)
def test_abort_stops_and_retry_goes_on_in_every_phase(phase, resumes_at):
    state = opened(permit=7)
    bring_to(state, phase)
    tell(state, aborted_by="on-call")
    assert (state.steps, state.has_permit, state.approval) == ([Step.AWAIT_PERSON], False, None)
    tell(state, Verb.RETRY)
    assert state.step is resumes_at


@pytest.mark.parametrize("verb", [None, Verb.RETRY, Verb.HEAL])
@pytest.mark.parametrize(
    "phase", ["drain", "approval", "verify", "uncordon", "powerCycle", "person"]
)
def test_once_a_fatal_fault_is_due_nothing_leads_back_to_a_reboot(phase, verb):
    state = opened()
    bring_to(state, phase)
    tell(state, due=[evidence(LOST), evidence(ECC)])
    assert state.step is Step.TICKET
    state.follow(Step.AWAIT_PERSON)
    tell(state, verb, due=[evidence(LOST, since=40)])
    assert not {*state.steps} & {*REMEDIES}


def test_a_mild_remedy_does_not_answer_for_a_fault_that_needs_more():
    state = opened(RESTART_PLUGIN, not_due=[evidence(ECC)])
    state.runbooks[ECC] = HEAL
    transitions.remedy_applied(state, Action.PLUGIN_RESTARTED, "Restarted.", 2)
    assert [e.fault for e in state.unexplained] == [ECC]


def test_a_command_given_mid_reboot_waits_for_the_boot():
    state = opened()
    bring_to(state, "rebooting")
    tell(state, Verb.RELEASE)
    assert (state.step, state.released_by) == (Step.REBOOT, "")


def test_a_repeat_offender_is_replaced_where_the_ladder_says_so():
    cloud = Runbook(name="cloud", steps=HEAL.steps, ladder=[Step.POWER_CYCLE, Step.REPLACE])
    assert opened(cloud, repeat_offender=detail("third")).steps[:2] == [Step.DRAIN, Step.REPLACE]
    assert opened(repeat_offender=detail("third")).steps == [
        Step.TICKET,
        Step.DRAIN,
        Step.AWAIT_PERSON,
    ]


def test_a_fault_that_cleared_is_never_rebooted_for_failing_verification():
    state = opened()
    tell(state, due=[])
    assert state.step is Step.VERIFY
    transitions.verification_failed(state, detail("the node is not Ready"), 60)
    assert state.steps == [Step.TICKET, Step.AWAIT_PERSON]


def test_a_pod_that_keeps_coming_back_goes_to_a_person():
    state = opened()
    for _ in range(4):
        assert state.step is Step.DRAIN
        transitions.drained(state, "Drained.", 2)
        transitions.drain_again(state, "ns/db-0", 3)
    assert (state.step, "ns/db-0" in text(state.trouble)) == (Step.TICKET, True)


def test_a_repeat_offender_with_a_dead_kubelet_is_not_power_cycled():
    state = opened(repeat_offender=detail("third"))
    state.advance()
    transitions.stranded(state, "pods are terminating", 5)
    assert state.steps == [Step.TICKET, Step.AWAIT_PERSON]


def test_retry_finds_its_way_after_an_alarm_at_the_first_step():
    told = Runbook(name="told", steps=[Step.CORDON, Step.TICKET, *HEAL.after_cordon])
    state = opened(told, alarm=detail("It keeps being uncordoned."))
    state.advance()
    tell(state, Verb.RETRY, alarm=None)
    assert state.steps == HEAL.after_cordon


def test_a_fault_that_comes_back_during_its_second_look_waits_for_its_turn_again():
    state = opened()
    tell(state, due=[])
    tell(state, not_due=[evidence(LOST, since=60)])
    assert (state.step, state.repair) == (Step.DRAIN, None)


def test_an_approval_of_the_drain_covers_only_the_jobs_that_were_shown():
    state = opened(most_gpus_unasked=64)
    state.jobs = [Job("ml/small", [], 1, 8, 72)]
    approvals.check_cost(state, state.jobs)
    asked = approvals.ask(state, Step.DRAIN, 2)
    approvals.apply_answer(state, Command(1, Verb.APPROVE, "on-call", 3, asked.id), 3)
    approvals.check_cost(state, state.jobs)
    assert not approvals.is_lacking(state, Step.DRAIN, 4)
    approvals.check_cost(state, [Job("ml/large", [], 1, 8, 4096)])
    assert approvals.is_lacking(state, Step.DRAIN, 4)
