"""Planned work on one node. It is an incident whose evidence is the work itself.

So it passes the same gates, and takes the same steps, as a repair does.
"""

from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence, Phase
from nodeward.model.planned import DRAIN_ONLY, PLANNED, WORK_FAILED, Kind, Outcome, Stage, Work
from nodeward.model.reasons import Reason
from nodeward.model.rollouts import Result
from nodeward.policies.coordinator.alerts import put_evidence
from nodeward.policies.coordinator.assessment import assess
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State

_KEY = "planned"
_NODE_IS_GONE = ("NodeDeleted", "NodeReplaced")


def under_way(state: State) -> list[Incident]:
    return sorted(
        (i for i in state.incidents.values() if i.work and i.planned), key=lambda i: i.node
    )


def not_free(state: State, node: str, facts: NodeFacts, work: Work | None = None) -> Reason | None:
    """Why planned work may not take this node now."""
    incident = state.incidents.get(node)
    if facts.held_for or (incident and (incident.hold or incident.phase is not Phase.REPORTED)):
        return Reason("HasIncident")
    return _is_off_limits(state, node, facts, work)


def _is_off_limits(state: State, node: str, facts: NodeFacts, work: Work | None) -> Reason | None:
    if not (pool := state.pools.get(facts.pool)) or pool.spec.dry_run:
        return Reason("InNoLivePool")
    if facts.opted_out or facts.busy or node in state.maintenance:
        return Reason("IsLeftAlone")
    is_out = not facts.ready if work and work.takes_over else facts.unavailable
    return Reason("IsOutOfService") if is_out else None


def begin(state: State, node: str, work: Work, now: float) -> Incident:
    """The gates decide when the node is cordoned."""
    evidence = Evidence(
        _KEY, work.kind, now, now, now, summary=work.reason, by=work.by, latched=True
    )
    incident = put_evidence(state, node, evidence, now)
    incident.work = work
    state.note(incident, now, Action.PLANNED, _began(work), work.by)
    return incident


def _began(work: Work) -> Reason:
    by, detail = work.by, work.reason
    return {
        Kind.ROLLOUT: Reason("HasItsTurn", name=work.name, detail=detail),
        Kind.TAKE_OUT: Reason("TakenOutBy", by=by, detail=detail),
        Kind.CHECK: Reason("CheckIsDue", detail=detail),
        Kind.NEW: Reason("NodeIsNew", detail=detail),
        Kind.NOTICE: Reason("NoticeGiven", by=by, detail=detail),
    }[work.kind]


def look_again(now: float) -> float:
    """A round may free a node that planned work waits for, and no event follows that."""
    return now - now % MINUTE + MINUTE


def new_id(state: State, now: float) -> str:
    return f"{state.next_number(now):x}"


def take_out(state: State, node: str, by: str, reason: str, now: float) -> Incident:
    """It takes the place of other planned work, and a repair that is under way waits for it."""
    incident = state.incidents.get(node)
    if incident:
        # With a permit, a step may have run that the coordinator has not heard of yet.
        if incident.work and (incident.permit or incident.work_outcome) and incident.planned:
            is_done = incident.work_outcome is Outcome.DONE
            _give_result(state, incident, "done" if is_done else "skipped")
        withdraw(state, incident, Reason("TakenOutFirst", by=by), now)
        incident.commands = []
    after_fault = bool(incident and incident.hold and not PLANNED.issuperset(incident.hold.faults))
    work = Work(Kind.TAKE_OUT, new_id(state, now), by, DRAIN_ONLY, reason=reason, stays_out=True)
    work = replace(work, after_fault=after_fault, takes_over=True)
    if incident:
        work = replace(work, aborted_by=incident.aborted_by)
        incident.aborted_by, incident.alarm, incident.cordoned_again = "", None, []
        incident.cordon_unanswered = False
    return begin(state, node, work, now)


def withdraw(state: State, incident: Incident, why: Reason, now: float) -> None:
    """The node is verified and released, unless it has a fault or its runbook has begun."""
    if not (work := incident.work) or work.stage is not Stage.ACTIVE:
        return
    incident.work = replace(work, stage=Stage.WITHDRAWN)
    incident.evidence.pop(_KEY, None)
    if not incident.planned:
        incident.faults = [fault for fault in incident.faults if fault != work.kind]
    state.note(incident, now, Action.COURSE_CHANGED, why)
    if not incident.hold and incident.evidence:
        incident.work, incident.aborted_by = None, ""


def skip(state: State, incident: Incident, why: Reason, now: float) -> None:
    """A person has ended the work, so the node gets no other turn."""
    _give_result(state, incident, "skipped")
    withdraw(state, incident, why, now)


def give_way(state: State, incident: Incident, facts: NodeFacts | None, now: float) -> None:
    """A fault goes first. So does a person, who may take the node before it is cordoned."""
    if incident.work_outcome is not Outcome.NOT_BEGUN or (incident.taken_out and incident.hold):
        return
    if incident.aborted_by:
        skip(state, incident, Reason("WorkEndedBy", by=incident.aborted_by), now)
    elif incident.taken_out:
        return
    elif due := sorted({e.fault for e in assess(state, incident, now).due} - PLANNED):
        withdraw(state, incident, Reason("FaultGoesFirst", faults=due), now)
    elif not (
        incident.hold
        or (incident.work and incident.work.kind is Kind.NEW)
        or (
            facts
            and (facts.held_for or not _is_off_limits(state, incident.node, facts, incident.work))
        )
    ):
        withdraw(state, incident, Reason("NodeNoLongerFree"), now)


def note_failure(state: State, incident: Incident, now: float) -> None:
    """From here on it is an ordinary incident, under the repair budget."""
    work = incident.work
    if work and work.stage is not Stage.FAILED and incident.work_outcome is Outcome.FAILED:
        incident.work = replace(work, stage=Stage.FAILED)
        incident.record.faults.append(WORK_FAILED)
        state.note(incident, now, Action.COURSE_CHANGED, Reason("PlannedWorkFailed"))
        _give_result(state, incident, "failed")


def ended(state: State, incident: Incident, outcome: Reason, now: float, by: str) -> None:
    """The incident has just been closed. `by`: who has ended it with no verification."""
    if not (work := incident.work):
        return
    result = _result(incident)
    if outcome.code in _NODE_IS_GONE:
        result = result or "skipped"
    elif incident.taken_out and not by:
        # Its release was already on the way when it was taken out.
        begin(state, incident.node, replace(work, after_fault=False), now)
    _give_result(state, incident, result or ("skipped" if by else None))


def _result(incident: Incident) -> Result | None:
    """A node whose runbook has begun never gets a second turn, since no action may run twice."""
    outcome = incident.work_outcome
    if outcome is Outcome.DONE:
        return "done"
    has_failed = incident.work and incident.work.stage is Stage.FAILED
    return "failed" if has_failed or outcome is Outcome.BEGUN else None


def _give_result(state: State, incident: Incident, result: Result | None) -> None:
    """With no result, the node waits for another turn."""
    work, node = incident.work, incident.node
    if work and work.kind is Kind.NOTICE and result:
        state.notices[node] = work.name
    if not (work and work.kind is Kind.ROLLOUT and result):
        return
    rollout, key = state.rollouts.get(work.name), f"{work.name}/{node}"
    if (
        rollout
        and work.id.startswith(f"{rollout.id}/")
        and state.rollout_results.get(key) != result
    ):
        state.rollout_results[key] = result
        rollout.done += result == "done"
        rollout.failures += [node] * (result == "failed")
