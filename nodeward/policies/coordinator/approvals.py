"""The approval of a cordon. The node's remediation asks for those of later steps."""

from math import inf

from nodeward.model.approvals import ask_for
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.policy import Timeouts


def lacks_approval(found: Assessment, now: float) -> bool:
    """One fault that may be cordoned unasked is enough."""
    incident, spec = found.incident, found.spec
    if not spec or incident.asked_by_hand or incident.cordon_approved_until > now:
        return False
    conditions = ((e, spec.condition(e.fault)) for e in found.evidence)
    return all("cordon" in c.approve for e, c in conditions if e.since + c.hold_after <= now)


def seek_approval(state: State, incident: Incident, now: float) -> float:
    """Ask, remind or give up. Returns the time of the next check."""
    asked, node = incident.cordon_approval, incident.node
    if asked and asked.expires <= now:
        incident.cordon_unanswered, incident.calls = True, incident.calls + 1
        state.note(incident, now, Action.ESCALATED, Reason("ApprovalExpired", step=Step.CORDON))
    if incident.cordon_unanswered:
        incident.cordon_approval = None
        incident.set_phase(Phase.NEEDS_PERSON, Reason("CordonNotApproved", node=node))
        return inf
    if asked is None:
        asked = ask_for(Step.CORDON, incident.id, _timeout(state, incident), now)
        state.note(incident, now, Action.APPROVAL_ASKED, Reason("ApprovalAsked", step=Step.CORDON))
    elif asked.next_due <= now:
        asked = asked.reminded(now)
        state.note(incident, now, Action.REMINDED, asked.reminder())
    incident.calls += asked != incident.cordon_approval
    incident.cordon_approval = asked
    incident.set_phase(Phase.AWAITING_APPROVAL, asked.waiting_for(node))
    return asked.next_due


def answer_for_cordon(
    state: State, incident: Incident, by: str, why: str, now: float, *, approved: bool
) -> None:
    incident.cordon_approval = None
    if approved:
        incident.cordon_approved_until = now + _timeout(state, incident)
        action, answer = Action.APPROVED, Reason("Approved", by=by, step=Step.CORDON)
    else:
        incident.abort(by, why)
        action, answer = Action.DENIED, Reason("Denied", by=by, step=Step.CORDON)
    state.note(incident, now, action, answer.with_why(why), by)


def _timeout(state: State, incident: Incident) -> float:
    spec = state.spec_of(incident)
    return (spec.timeouts if spec else Timeouts()).approval
