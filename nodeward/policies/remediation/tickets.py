"""The node's ticket. Closing it as done tells nodeward that the node is repaired."""

from nodeward.model.audit import Action
from nodeward.model.incidents import Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RETURN_TO_SERVICE
from nodeward.model.tickets import Event, TicketStatus, ticket_key
from nodeward.policies.machine import ActivityEnded, Commands
from nodeward.policies.messages import Request
from nodeward.policies.notifications.outbox import NodeReport, Notice
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.state import RemediationState

WATCH = "watch"


def open_or_update(state: RemediationState, reason: Reason, now: float) -> None:
    state.work_asked_at = now
    if not state.ticket_key or state.ticket_status.state == "done":
        state.ticket_seen_at = now
    if not state.ticket_key:
        state.note(now, Action.TICKET_OPENED, Reason("TicketOpened"))
        _post(state, "opened", reason, now)
    elif state.ticket_status.state == "done":
        state.ticket_status = TicketStatus()
        state.note(now, Action.TICKET_CHANGED, Reason("TicketReopened"))
        _post(state, "reopened", reason, now)
    else:
        _post(state, "updated", reason, now)


def update(state: RemediationState, reason: Reason, now: float) -> None:
    if state.ticket_key:
        _post(state, "updated", reason, now)


def close(state: RemediationState, reason: Reason, now: float) -> None:
    if state.ticket_key:
        _post(state, "closed", reason, now)


def keep_watching(state: RemediationState, out: Commands) -> None:
    # Until it is reopened, the ticket still says what it said before.
    reopening = any(notice.event == "reopened" for notice in state.outbox.waiting)
    assignment = state.assignment
    if reopening or state.closed or not (assignment.reads_tickets and state.filing.ref):
        out.cancel(WATCH)
    elif state.ticket_closed_by and out.is_free(WATCH):
        by, incident = state.ticket_closed_by, assignment.incident
        request = Request(Verb.REPAIRED, [assignment.node], by, incident=incident)
        out.start(WATCH, activities.REPORT_REPAIR, request, "Report that the ticket is done")
    elif out.is_free(WATCH):
        watch = activities.Watch(state.filing.ref, state.ticket_status, state.tracker_trouble)
        summary, waited = "Watch for the ticket to be closed", out.now - state.work_asked_at
        out.start(WATCH, activities.WATCH_TICKET, watch, summary, waited)


def watch_ended(state: RemediationState, ended: ActivityEnded, now: float) -> None:
    if ended.error:
        state.tracker_trouble = state.tracker_trouble if ended.interrupted else ended.error
    elif ended.activity is activities.REPORT_REPAIR:
        state.ticket_closed_by = ""
    elif (ended.input.ref, ended.input.known) == (state.filing.ref, state.ticket_status):
        change: activities.TicketChange = ended.result
        state.tracker_trouble = change.trouble
        state.ticket_seen_at = max(state.ticket_seen_at, change.unchanged_at)
        if change.status.state != state.ticket_status.state:
            status_changed(state, change.status, now)


def status_changed(state: RemediationState, status: TicketStatus, now: float) -> None:
    state.ticket_status, ref = status, state.filing.ref
    by = status.by or "Somebody"
    if reason := state.dismissal:
        state.calls += 1
    elif status.state == "done":
        reason = Reason("TicketDone", by=by, ticket=ref)
    else:
        reason = Reason("TicketOpenAgain", ticket=ref)
    state.note(now, Action.TICKET_CHANGED, reason, status.by)
    if status.state == "done":
        _closed_as_done(state, f"{by} (ticket {ref})", now)


def _closed_as_done(state: RemediationState, by: str, now: float) -> None:
    """The closing is only seen at the next poll, and a later command or failure outranks it."""
    if state.aborted:
        state.note(now, Action.HELD_BACK, Reason("TicketDoneButAborted"))
    elif state.work_asked_at > state.ticket_seen_at:
        open_or_update(state, Reason("TicketClosedEarly", state.trouble), now)
    elif state.step not in RETURN_TO_SERVICE:
        state.ticket_closed_by = state.repair_reported_by = by


def _post(state: RemediationState, event: Event, reason: Reason, now: float) -> None:
    assignment, faults = state.assignment, sorted(state.faults)
    report = NodeReport(
        assignment.pool,
        assignment.uid,
        [state.faults[fault] for fault in faults],
        state.timeline()[-30:],
        state.findings,
        state.closed,
        assignment.reads_tickets,
    )
    state.ticket = Notice(
        event=event,
        key=ticket_key(assignment.cluster, assignment.node, assignment.incident),
        cluster=assignment.cluster,
        node=assignment.node,
        nodes=[assignment.node],
        faults=faults,
        at=now,
        subject=Reason("NodeIncident", node=assignment.node, faults=faults),
        news=reason,
        report=report,
    )
    state.outbox.add(state.ticket)
