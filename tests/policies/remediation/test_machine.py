"""A remediation, driven by events."""

from dataclasses import replace

import pytest

from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.protocol import CancelActivity, Complete, ContinueAsNew, StartActivity
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RESET, Step
from nodeward.policies.drain.pods import Pod
from nodeward.policies.machine import RunStarted
from nodeward.policies.remediation.activities import Result, StepWaits
from tests.builders import ECC, LOST
from tests.policies.remediation.workflow import Workflow, seen


def test_a_heal_from_its_permit_to_its_release():
    flow = Workflow(permit=0)
    assert (flow.doing, flow.progress.wants_permit) == ([], Step.DRAIN)
    flow.assign(permit=1)
    flow.reach("uncordon")
    assert (flow.progress.phase, flow.progress.repair.faults) == (Phase.RELEASING, [LOST])
    flow.end("uncordon")
    started = [command.name for command in flow.given(StartActivity)]
    assert started == ["drain", "collectEvidence", "reboot", "awaitBoot", "verify", "uncordon"]
    done = [entry.action for entry in flow.audit]
    assert done == ["drained", "reboot-requested", "booted", "verified", "released"]
    assert (flow.progress.phase, flow.commands[-1]) == (
        Phase.CLOSED,
        Complete(Reason("Uncordoned")),
    )


def test_the_ladder_climbs_to_a_power_cycle_and_then_to_a_person():
    flow = Workflow().reach("awaitBoot")
    flow.end("awaitBoot", Result.FAILED)
    flow.reach("verify").end("verify", Result.FAILED, detail="7 of 8 GPUs")
    assert flow.remedies == [Step.REBOOT, Step.POWER_CYCLE]
    assert (flow.progress.phase, flow.progress.returned_permit) == (Phase.AWAITING_REPAIR, 1)
    assert ["7 of 8 GPUs" in ticket.body for ticket in flow.tickets] == [True]


def test_an_approval_holds_no_permit_and_only_its_own_answer_counts():
    flow = Workflow(approve=[Step.REBOOT])
    flow.end("drain")
    assert (flow.progress.phase, flow.progress.returned_permit) == (Phase.AWAITING_APPROVAL, 1)
    flow.assign(Verb.APPROVE, "an earlier one")
    assert flow.progress.approval
    flow.assign(Verb.APPROVE, flow.progress.approval.id)
    assert (flow.doing, flow.progress.wants_permit) == ([], Step.REBOOT)
    flow.assign(permit=2)
    assert flow.doing == ["reboot"]


def test_an_approval_that_nobody_gives_is_reminded_of_and_expires():
    flow = Workflow(approve=[Step.REBOOT])
    flow.end("drain")
    asked = flow.progress.approval
    while flow.now < asked.expires:
        flow.wait(min(flow.machine.state.pending.timers) - flow.now)
    done = [entry.action for entry in flow.audit]
    assert done[1:] == ["approval-asked", "reminded", "reminded", "escalated", "ticket-opened"]
    flow.assign(Verb.APPROVE, asked.id, permit=2)
    assert (flow.progress.phase, flow.remedies) == (Phase.NEEDS_PERSON, [])


@pytest.mark.parametrize(
    ("running", "change", "then"),
    [
        ("drain", {"aborted_by": "on-call"}, []),
        ("awaitBoot", {"aborted_by": "on-call"}, []),
        ("verify", {"aborted_by": "on-call"}, []),
        ("drain", {"closed": Reason("NodeDeleted")}, []),
        ("drain", {"alarm": Reason("KeepsBeingUncordoned", times=4)}, []),
        ("drain", {"verb": Verb.RELEASE}, ["uncordon"]),
        ("drain", {"verb": Verb.REPAIRED}, ["verify"]),
        ("verify", {"due": [seen(LOST), seen(ECC)]}, []),
    ],
)
def test_a_change_of_course_cancels_the_activity_and_ignores_its_result(running, change, then):
    flow = Workflow().reach(running)
    stale = dict(flow.running)
    late = flow.ending(running)
    flow.running = dict(stale)
    flow.assign(**change)
    assert [cancel.id for cancel in flow.given(CancelActivity)] == [*stale]
    assert flow.doing == then
    before = len(flow.audit), flow.progress
    flow.tell(late)
    assert (len(flow.audit), flow.progress) == before


def test_an_assignment_that_changes_nothing_leaves_the_activity_running():
    flow = Workflow()
    flow.assign(due=[seen(LOST), seen(LOST, flow.now - 1)])
    assert (flow.doing, flow.given(CancelActivity)) == (["drain"], [])


def test_an_abort_waits_for_the_reboot_request_and_then_withdraws_it():
    flow = Workflow(by_hand=["withdrawReboot"]).reach("reboot")
    flow.assign(aborted_by="on-call")
    assert (flow.doing, flow.progress.phase) == (["reboot"], Phase.REBOOTING)
    flow.end("reboot")
    flow.end("withdrawReboot")
    assert (flow.doing, flow.progress.phase) == ([], Phase.ABORTED)
    assert "reboot-requested" in [entry.action for entry in flow.audit]


def test_the_next_incident_ends_this_one_and_takes_over_in_a_new_run():
    flow = Workflow()
    flow.tell(replace(flow.assignment, number=5, incident="next"))
    assert (flow.progress.incident, flow.progress.outcome) == ("i", Reason("Superseded"))
    assert (flow.doing, flow.commands[-1]) == ([], ContinueAsNew())
    flow.tell(RunStarted())
    assert (flow.machine.state.assignment.incident, flow.doing) == ("next", ["drain"])


@pytest.mark.parametrize("name", ["drain", "reboot", "awaitBoot", "verify", "uncordon"])
@pytest.mark.parametrize("how", ["worker stopped", "new run"])
def test_an_interrupted_activity_starts_again_with_the_same_deadline(name, how):
    flow = Workflow().reach(name)
    ended = flow.ending(name, error="timed out", interrupted=True)
    flow.tell(ended if how == "worker stopped" else RunStarted())
    assert [(one.name, one.input.target) for one in flow.running.values()] == [
        (name, ended.input.target)
    ]


@pytest.mark.parametrize("name", ["drain", "resetGpu", "reboot", "awaitBoot", "verify", "uncordon"])
@pytest.mark.parametrize("what_raises", ["the activity", "the decision"])
def test_an_exception_goes_to_a_person_and_leads_to_no_harsher_remedy(name, what_raises):
    flow = (Workflow(RESET) if name == "resetGpu" else Workflow()).reach(name)
    sent = flow.remedies
    if what_raises == "the activity":
        flow.end(name, error="KeyError('x')")
    else:
        flow.give_up(flow.ending(name, Result.FAILED))
    flow.wait(HOUR)
    assert (flow.progress.phase, flow.progress.returned_permit) == (Phase.NEEDS_PERSON, 1)
    assert ["KeyError('x')" in ticket.body for ticket in flow.tickets] == [True]
    assert (flow.doing, flow.remedies) == ([], sent)

    flow.assign(Verb.RETRY, permit=2)
    assert flow.doing == [{"awaitBoot": "reboot", "uncordon": "verify"}.get(name, name)]


@pytest.mark.parametrize(
    ("name", "undone_by"),
    [("reboot", "withdrawReboot"), ("awaitBoot", "withdrawReboot"), ("resetGpu", "cleanUp")],
)
def test_giving_up_still_undoes_what_the_step_has_set_up(name, undone_by):
    flow = Workflow(RESET, [undone_by]) if name == "resetGpu" else Workflow(by_hand=[undone_by])
    flow.reach(name).give_up()
    # A decision that raises again must not start it again and again.
    flow.give_up(flow.ending(undone_by))
    assert (flow.doing, flow.progress.phase) == ([], Phase.NEEDS_PERSON)


def test_giving_up_drops_the_commands_that_wait_and_still_obeys_a_dismissal():
    flow = Workflow().reach("awaitBoot")
    flow.assign(Verb.REPAIRED)
    flow.give_up()
    assert (flow.progress.last_command, flow.doing) == (flow.assignment.number, [])
    flow.give_up(replace(flow.assignment, number=9, closed=Reason("NodeDeleted")))
    assert flow.commands[-1] == Complete(Reason("NodeDeleted"))


def test_evidence_that_cannot_be_collected_does_not_hold_up_the_ticket():
    flow = Workflow(by_hand=["collectEvidence"], due=[seen(ECC)])
    flow.end("collectEvidence", error="KeyError('x')")
    assert (len(flow.tickets), flow.doing) == (1, ["drain"])


def test_messages_that_were_overtaken_are_ignored():
    flow = Workflow()
    first, plan = flow.assignment, flow.machine.state.plan
    flow.assign(aborted_by="on-call")
    flow.assign(Verb.RETRY, aborted_by="", permit=2)
    before = flow.progress
    flow.tell(replace(first, aborted_by="on-call"), StepWaits(plan, Reason("Testing")))
    assert (flow.progress, flow.doing) == (before, ["drain"])
    flow.tell(StepWaits(flow.machine.state.plan, Reason("Testing")))
    assert (flow.progress.reason, flow.progress.number > before.number) == (Reason("Testing"), True)


def test_no_pod_is_deleted_once_the_policy_no_longer_offers_to_force_the_drain():
    flow = Workflow(approve=[Step.FORCE_DRAIN])
    blocked = flow.ending("drain", Result.FAILED, pods=[Pod("ml", "job", "uid")])
    flow.tell(replace(flow.assignment, number=2, approve=[]), blocked)
    assert flow.doing == ["drain"]
