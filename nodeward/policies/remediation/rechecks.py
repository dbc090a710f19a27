"""No eviction, remedy or ticket is for a fault that has passed while the node waited."""

from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence, Phase, Question, Repair
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ALL_REMEDIES, Step, worst
from nodeward.policies.matching.node_faults import is_node_fault
from nodeward.policies.messages import Assignment
from nodeward.policies.remediation import activities, runner, transitions
from nodeward.policies.remediation.activities import Outcome, Result
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import READING_LASTS, RemediationState

_ASK_AGAIN_AFTER, _LOOK_AGAIN_AFTER = 5.0, 5 * MINUTE
_DISRUPTIVE = (Step.DRAIN, Step.FORCE_DRAIN, *ALL_REMEDIES)


def has_cleared(state: RemediationState) -> bool:
    """Whether every alert has resolved, in time for the node to be verified instead."""
    if state.assignment.evidence or not _may_change_course(state):
        return False
    return _disrupts(state.step) or (state.step is Step.TICKET and _may_spare_ticket(state))


def has_returned(state: RemediationState) -> bool:
    """Whether a second look must give way to a new fault, which then waits until it is due."""
    # An alert that readings have shown gone is still due, and would let the drain begin at once.
    is_waiting = state.second_look and state.unexplained and not state.assignment.due
    return bool(is_waiting) and not (state.committed or state.fatal)


def needs_less(state: RemediationState) -> bool:
    """Whether the fault that chose the runbook has resolved, and only milder ones are left."""
    left = worst(state.runbooks[evidence.fault] for evidence in state.assignment.evidence)
    if not (left and state.runbook and left.rank < state.runbook.rank):
        return False
    is_undecided = _may_spare_ticket(state) and not state.fatal
    return is_undecided and _disrupts(state.step) and _may_change_course(state)


def outdate_reading(state: RemediationState, new: Assignment) -> None:
    """The last reading or verification may have shown only a fault that is no longer due."""
    if {e.fault for e in state.assignment.due} - {e.fault for e in new.due}:
        state.read_again_at = 0.0
        state.was_rechecked &= state.committed or not _disrupts(state.step)


def read_again(run: Runner) -> bool:
    """Start a fresh reading, if one is due. An event such as an Xid cannot be read again."""
    state = run.state
    # A fault that is not due yet must not keep up the work for one that has passed.
    acted_on = state.assignment.due or state.assignment.not_due
    evidence = [e for e in acted_on if not _is_cleared_by_boot(state, e)]
    is_fresh = run.now < state.read_again_at + READING_LASTS
    is_settled = state.was_rechecked and (_may_turn_back(state) or not state.is_in_doubt)
    if is_fresh or is_settled or not acted_on or any(e.latched for e in evidence):
        return False
    if state.committed or (state.step is Step.TICKET and state.ticket_key):
        return False
    if not evidence:
        _cleared_by_boot(run)
        return True
    node, exprs = state.assignment.node, state.assignment.heeded.exprs
    questions = {
        e.fault: Question(e.key, node, e.fault, e.received, exprs.get(e.fault, ""), e.since)
        for e in evidence
    }
    run.read_metrics(activities.READ_AGAIN, list(questions.values()), "Read the fault again")
    return True


def reading_expires(run: Runner) -> float:
    """The time by which a drain must begin, or 0 if it does not depend on a reading."""
    state = run.state
    is_fresh = state.assignment.has_metrics and run.now < state.read_again_at + READING_LASTS
    return run.now + READING_LASTS if is_fresh and not state.committed else 0.0


def may_disturb(run: Runner, step: Step) -> bool:
    """For the steps other than the drain, which may come long after its reading."""
    # A step that has its deadline was interrupted, and must first find out what it has done.
    return run.is_permitted(step) and (bool(run.state.deadline) or not read_again(run))


def was_read(run: Runner, questions: list[Question], outcome: Outcome) -> None:
    """While Prometheus is down, a fault known only from alerts gets no ticket and no eviction."""
    # After its ticket, a node is drained unread only if nothing has cast doubt on its fault.
    needs_reading = _may_turn_back(run.state) or run.state.is_in_doubt
    is_down = outcome.result is Result.REFUSED and not any(is_node_fault(q.key) for q in questions)
    if is_down and needs_reading:
        run.state.return_permit()
        node, fault = questions[0].node, questions[0].fault
        down = Reason("PrometheusDown", detail=outcome.detail, node=node, fault=fault)
        run.state.enter(Phase.QUEUED, down)
        run.wait("time", run.now + _ASK_AGAIN_AFTER, "Prometheus")
        return
    if not _may_turn_back(run.state):
        _was_read_after_ticket(run, outcome)
        return
    run.state.read_again_at = run.now
    run.state.is_in_doubt |= bool(outcome.gone)
    run.state.read_as_gone = outcome.gone if outcome.result is Result.FAILED else []
    if outcome.result is Result.DONE:
        cleared = (e for e in run.state.assignment.evidence if _is_cleared_by_boot(run.state, e))
        repair = Repair(run.now, sorted({q.fault for q in questions} | {e.fault for e in cleared}))
        transitions.verify_first(run.state, repair, Reason("ReadingsShowFaultGone"), run.now)


def _was_read_after_ticket(run: Runner, outcome: Outcome) -> None:
    """The ticket stands, and the jobs stay for as long as the fault is seen to be gone."""
    state = run.state
    if outcome.result is Result.DONE:
        state.return_permit()
        state.enter(Phase.QUEUED, Reason("FaultCleared", node=state.assignment.node))
        run.wait("time", run.now + _LOOK_AGAIN_AFTER, "Read the fault again")
    else:
        state.read_again_at = run.now


def _cleared_by_boot(run: Runner) -> None:
    """Only Xids of an earlier boot are left, now that the other faults have resolved."""
    state = run.state
    if _may_turn_back(state):
        repair = Repair(state.assignment.booted_at, transitions.fixed_by_boot(state), rebooted=True)
        transitions.verify_first(state, repair, Reason("RebootedSinceFault"), run.now)
    else:
        _was_read_after_ticket(run, Outcome(Result.DONE))


def _is_cleared_by_boot(state: RemediationState, evidence: Evidence) -> bool:
    is_earlier = bool(evidence.xid) and evidence.since < state.assignment.booted_at
    return is_earlier and not state.runbooks[evidence.fault].fatal


def _disrupts(step: Step | None) -> bool:
    return step is not None and (step in _DISRUPTIVE or step.is_action)


def _may_change_course(state: RemediationState) -> bool:
    # A step that is at work asks for clearance, and only its result says what it has done.
    running = state.pending.activities.get(runner.TASK)
    return not (running and running.name in activities.DISRUPTIVE) and _may_turn_back(state)


def _may_turn_back(state: RemediationState) -> bool:
    """Once hardware work has been asked for, only a person says that it is not needed."""
    return not (state.committed or (state.fatal and state.ticket_key))


def _may_spare_ticket(state: RemediationState) -> bool:
    return not (state.was_rechecked or state.ticket_key)
