"""What a rehearsal makes of short traces whose outcome can be worked out by hand."""

import logging
from unittest.mock import Mock

import pytest

from nodeward.errors import ConfigError
from nodeward.model.audit import Action
from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.records import records_from
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import node_changes
from nodeward.policies.remediation import checks, steps
from nodeward.rehearsal.steps import SimulatedSteps
from nodeward.reports.totals import Totals
from nodeward.views.sentences import text
from tests.builders import ECC, HOT, LOST, PCIE
from tests.rehearsal.kit import START, actions, fault, run

THREE = [fault(node) for node in "abc"]
BACK = ["verify", "uncordon"]


def by_runbook(*steps):
    return {"runbooks": [{"name": "own", "steps": steps}], "rule": {"runbook": "own"}}


# For each step: what to assume, a policy that comes to it, and what it leaves on record.
STEPS = {
    Step.CORDON: ({}, {}, Action.CORDONED),
    Step.DRAIN: ({}, {}, Action.DRAINED),
    Step.FORCE_DRAIN: (
        {"drainsBlocked": 1},
        {"drain": {"whenBlocked": "force"}},
        Action.DRAIN_FORCED,
    ),
    # A gang is requeued by its eviction, as where there is neither Volcano nor Kueue.
    Step.REQUEUE: ({"jobGpus": 512}, {}, Action.DRAINED),
    Step.CHECKPOINT: ({}, {"drain": {"mode": "checkpoint"}}, Action.JOBS_AWAITED),
    Step.COLLECT: ({}, {"collector": {"podTemplate": "logs"}}, Action.RELEASED),
    Step.RESTART_PLUGIN: ({}, {"rule": {"runbook": "restart-plugin"}}, Action.PLUGIN_RESTARTED),
    Step.RESET_GPU: ({}, {"rule": {"runbook": "reset"}}, Action.GPU_RESET),
    # A trace does not say which job has which GPU, so the whole node is drained.
    Step.FIND_GPU_PODS: ({}, {"rules": {PCIE: {"scope": "gpu"}}}, Action.GPU_RESET),
    Step.TEST: ({}, {"verify": {"test": {"image": "dcgm"}}}, Action.TESTED),
    Step.REBOOT: ({}, {}, Action.REBOOT_REQUESTED),
    Step.POWER_CYCLE: ({"rebootCures": 0, "powerCycleCures": 1}, {}, Action.POWER_CYCLE_REQUESTED),
    Step.REPLACE: (
        {"replaceTime": "10m"},
        by_runbook("cordon", "drain", "replace"),
        Action.REPLACE_REQUESTED,
    ),
    Step.VERIFY: ({}, {}, Action.VERIFIED),
    Step.UNCORDON: ({}, {}, Action.RELEASED),
    Step.TICKET: ({"rebootCures": 0}, {}, Action.TICKET_OPENED),
    Step.AWAIT_PERSON: ({"rebootCures": 0}, {}, Action.REMINDED),
}


# Only planned work awaits a return, and a trace has none.
@pytest.mark.parametrize("step", [step for step in Step if step is not Step.AWAIT_RETURN])
def test_every_step_can_be_rehearsed(step):
    assert step in STEPS, "Give its activities stand-ins in rehearsal/steps.py, and list it here."
    assume, policy, action = STEPS[step]
    rehearsed = run([fault("a", PCIE), fault("a", PCIE, at=10 * DAY)], assume, **policy)
    assert len({e.incident for e in rehearsed.audit_entries if e.action is action}) == 2
    assert rehearsed.totals.figures().still_open == 0


@pytest.mark.parametrize(
    ("kind", "policy", "minutes"),
    [
        (PCIE, {}, 10),
        (PCIE, {"drain": {"mode": "finish"}}, 6 * 60 + 8),
        (PCIE, {"drain": {"mode": "finish", "finishWithin": "1h"}}, 60 + 10),
        # A job that held the lost GPU has nothing to finish.
        (LOST, {"drain": {"mode": "finish"}}, 10),
        (PCIE, {"drain": {"mode": "checkpoint"}}, 5 + 10),
        (PCIE, {"approveAbove": {"gpus": 63}}, 30 + 10),
        (PCIE, {"approveAbove": {"gpus": 64}}, 10),
        (PCIE, {"collector": {"podTemplate": "logs"}}, 1 + 10),
        (PCIE, {"verify": {"test": {"image": "dcgm"}}}, 10 + 10),
    ],
)
def test_jobs_and_chores_take_the_time_that_is_assumed(kind, policy, minutes):
    (repairs,) = run([fault("a", kind)], **policy).totals.figures().repairs
    assert repairs.median_hours * 60 == pytest.approx(minutes, abs=0.01)


def test_every_activity_of_a_step_has_a_stand_in():
    # A rehearsal has no named checks.
    rehearsed = {*steps.ON_RESULT} - {checks.AWAIT_GPUS, checks.AWAIT_IDLE}
    assert rehearsed <= {*SimulatedSteps(*[Mock()] * 4).stand_ins}


def test_the_figures_add_up_and_the_audit_log_stays_empty(caplog):
    caplog.set_level(logging.INFO)
    rehearsed = run(
        THREE, budget={"maxHealConcurrency": 1}, rule={"durationTime": "5m"}, dryRun=True
    )
    figures = rehearsed.totals.figures()
    # A heal takes 2 + 6 + 2 minutes, and each waits for those before it.
    assert figures.gpu_hours_lost == pytest.approx(8 * (10 + 20 + 30) / 60, abs=0.001)
    assert figures.hours_faulty_in_service == pytest.approx(3 * 5 / 60, abs=0.001)
    assert figures.repairs[0].median_hours == pytest.approx(25 / 60, abs=0.001)
    (queue,) = figures.queued
    assert (queue.incidents, queue.hours, queue.longest_hours) == (2, 0.5, 0.3333)
    assert (figures.reboots, figures.peak_unavailable, figures.tickets) == (3, 3, 0)
    assert not caplog.records

    # The first node is back by minute 20, and the others are out for 5 and 15 minutes more.
    recorded = records_from(rehearsed.audit_entries)
    later = Totals(recorded, START + 20 * MINUTE, START + DAY, gpus_per_node=8).figures()
    assert (later.incidents, later.peak_unavailable) == (2, 2)
    assert later.gpu_hours_lost == pytest.approx(8 * 20 / 60, abs=0.001)


@pytest.mark.parametrize(
    ("limit", "policy"),
    [
        ("maxHealNodesPerHour", {"budget": {"maxHealNodesPerHour": 2}}),
        ("maxHealNodesPerDay", {"budget": {"maxHealNodesPerDay": 2}}),
        ("maxUnavailable", {"budget": {"maxUnavailable": "10%"}}),
        ("minAvailable", {"budget": {"minAvailable": 18}}),
        ("minNodeCoolingMinutes", {"budget": {"minNodeCoolingMinutes": 90}}),
        (
            "maxHealConcurrency (rack)",
            {"budget": {"topology": [{"label": "rack", "maxHealConcurrency": 1}]}},
        ),
        (
            "maintenanceWindows",
            {"maintenanceWindows": [{"start": "03:00", "end": "04:00", "timeZone": "UTC"}]},
        ),
    ],
)
def test_each_limit_is_named_and_lets_go_in_the_end(limit, policy):
    trace = [*(fault(node, labels={"rack": "r1"}) for node in "abc"), fault("a", at=HOUR + 1)]
    figures = run(trace, **policy).totals.figures()
    assert [queue.limit for queue in figures.queued] == [limit]
    assert figures.still_open == 0


@pytest.mark.parametrize("topology", [False, True])
def test_a_storm_trips_the_breaker_until_somebody_resumes(topology):
    storm = [fault(f"n{number}", labels={"rack": "r1"}) for number in range(7)]
    breaker = {"maxFaulted": "100%", "topology": [{"label": "rack"}]} if topology else {}
    figures = run(storm, {"resumeTime": "2h"}, breaker=breaker).totals.figures()
    assert (figures.breaker_trips, figures.reboots) == (1, 7)
    assert [(queue.limit, queue.hours) for queue in figures.queued] == [("breaker", 14)]
    assert figures.hours_faulty_in_service == (0 if topology else 14)


@pytest.mark.parametrize("step", ["cordon", "reboot"])
def test_people_approve_in_time_or_the_question_expires(step):
    prompt, slow = (
        run([fault("a")], {"approveTime": takes}, rule={"approve": [step]})
        for takes in ("1h", "5h")
    )
    assert actions(prompt).count("approval-asked") == actions(prompt).count("approved") == 1
    assert prompt.totals.figures().repairs[0].median_hours == pytest.approx(70 / 60, abs=0.001)
    assert slow.totals.figures().approvals_asked > 1
    assert (slow.totals.figures().reboots, "escalated" in actions(slow)) == (0, True)


def test_a_wait_for_an_approval_is_no_wait_for_a_limit():
    # The second node has queued for a minute when a worse fault makes it ask for approval.
    trace = [fault("a", PCIE), fault("b", PCIE), fault("b", ECC, at=MINUTE)]
    policy = {"budget": {"maxHealConcurrency": 1}, "rules": {ECC: {"approve": ["ticket"]}}}
    assert run(trace, **policy).totals.figures().hours_queued == pytest.approx(1 / 60, abs=0.001)


def test_somebody_comes_for_a_ticket_whose_fault_cleared_in_the_queue():
    rehearsed = run([fault("a", HOT, lasts=5 * MINUTE)], budget={"maxHealConcurrency": 0})
    assert actions(rehearsed, "a")[-4:] == ["command", "course-changed", "verified", "released"]


def test_what_a_recorded_end_means():
    trace = [
        fault("blip", lasts=MINUTE),
        fault("event", lasts=MINUTE, xid="79"),
        fault("fixed", ECC, lasts=5 * HOUR),
        fault("watched", HOT, lasts=3 * DAY),
    ]
    policy = {"rule": {"durationTime": "5m"}, "rules": {HOT: {"enableHealing": False}}}
    rehearsed = run(trace, **policy)
    lasted = {r.node: round((r.ended_at - r.opened_at) / MINUTE) for r in rehearsed.totals.records}
    assert lasted == {"blip": 1, "event": 15, "fixed": 9 + 48 * 60, "watched": 72 * 60}
    assert (actions(rehearsed, "blip"), actions(rehearsed, "watched")) == ([], ["held-back"])
    repairs = run(trace, {"recordedRepairs": True}, **policy).totals.figures().repairs
    assert next(r.median_hours for r in repairs if r.fault == ECC) == 5.15


def test_two_policies_meet_the_same_luck_and_the_journal_tells_the_same_story():
    kinds = (LOST, LOST, LOST, ECC)
    trace = [fault(f"n{n}", kinds[n % 4], at=n // 8 * DAY, gpu=f"GPU-{n}") for n in range(40)]
    chance = {"nodes": 50, "spread": 0.5, "rebootCures": 0.5}

    def uncured(rehearsed):
        return {
            e.node
            for e in rehearsed.audit_entries
            if text(e.reason).startswith("Verification failed")
        }

    loose, tight = run(trace, chance), run(trace, chance, budget={"maxHealNodesPerHour": 1})
    assert uncured(loose) == uncured(tight) != uncured(run(trace, chance | {"seed": 2}))
    assert 8 < len(uncured(loose)) < 22
    assert run(trace, chance).audit_entries == loose.audit_entries != tight.audit_entries
    logged = Totals(
        records_from(tight.audit_entries), tight.totals.start, tight.totals.end, gpus_per_node=8
    )
    assert logged.figures() == tight.totals.figures()


def test_comparing_only_the_nodes_that_changed_misses_nothing(monkeypatch):
    kinds = [LOST, ECC, PCIE, LOST, HOT]
    trace = [fault(f"n{n % 7}", kinds[n % 5], n * 20 * MINUTE, n * HOUR) for n in range(20)]
    chance = {"spread": 0.5, "rebootCures": 0.5}
    budget = {"maxUnavailable": 3, "maxHealConcurrency": 1}
    brief = run(trace, chance, budget=budget).audit_entries
    assert {Action.HELD_BACK, Action.RELEASED} <= {entry.action for entry in brief}

    sync = node_changes.sync
    monkeypatch.setattr(
        node_changes, "sync", lambda state, fleet, now, **_: sync(state, fleet, now)
    )
    assert run(trace, chance, budget=budget).audit_entries == brief


def test_a_remedy_that_nothing_is_assumed_about_is_refused():
    with pytest.raises(ConfigError, match="Give --power-cycle-cures"):
        run(THREE, **by_runbook("cordon", "drain", "powerCycle", *BACK))
