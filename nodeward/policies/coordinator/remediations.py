"""The coordinator's side of its talk with the remediations."""

from dataclasses import dataclass, fields

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.policies.coordinator.assessment import assess, repeat_offence
from nodeward.policies.coordinator.closing import close
from nodeward.policies.coordinator.finished import keep_counts
from nodeward.policies.coordinator.state import Incident, State
from nodeward.policies.messages import Assignment, Progress


@dataclass(frozen=True, slots=True)
class Delivery:
    assignment: Assignment
    # Only the first orders may start a workflow. One that a person ended must stay ended.
    start: bool


def take_deliveries(state: State, most: int, now: float) -> list[Delivery]:
    """The next orders to send. Permits go first: their slots are already spent."""
    deliveries = []
    for node in list(state.dismissals)[:most]:
        dismissed, reason = state.dismissals.pop(node)
        assignment = Assignment(
            state.next_number(now), state.cluster, node, dismissed, closed=reason
        )
        deliveries.append(Delivery(assignment, start=False))
    if deliveries:
        return deliveries
    waiting = [incident for incident in _with_news(state) if incident.node in state.nodes]
    waiting.sort(key=lambda i: (not (i.permit or i.commands), i.seniority))
    for incident in waiting[:most]:
        incident.news = False
        deliveries.append(Delivery(_orders(state, incident, now), start=not incident.running))
    return deliveries


def has_deliveries(state: State) -> bool:
    return bool(state.dismissals or _with_news(state))


def _with_news(state: State) -> list[Incident]:
    incidents = (state.incidents.get(node) for node in state.dirty.unsent)
    waiting = [i for i in incidents if i and i.news and i.launched]
    state.dirty.unsent = {incident.node for incident in waiting}
    return waiting


def put_back(state: State, deliveries: list[Delivery]) -> None:
    """These may not have arrived, so send them again."""
    for assignment in (delivery.assignment for delivery in deliveries):
        if assignment.closed:
            state.dismissals[assignment.node] = (assignment.incident, assignment.closed)
        elif incident := state.incidents.get(assignment.node):
            incident.news = True
            state.mark_dirty(assignment.node)


def delivered(state: State, deliveries: list[Delivery], missing: list[str], now: float) -> None:
    for assignment in (delivery.assignment for delivery in deliveries):
        incident = state.incidents.get(assignment.node)
        if incident and incident.id == assignment.incident:
            if not incident.running:
                incident.running = True
                state.mark_dirty(assignment.node)
            if assignment.node in missing:
                lost(state, assignment.node, assignment.incident, now)


def lost(state: State, node: str, incident_id: str, now: float) -> None:
    """The workflow is gone. Somebody ended it, so the node is theirs and its slot is free."""
    incident = state.incidents.get(node)
    if not incident or incident.id != incident_id or not incident.running:
        return
    state.note(incident, now, Action.ABORTED, "Its workflow was ended in Temporal.")
    incident.running, incident.permit = False, 0
    incident.launched = bool(incident.commands)
    if incident.progress:
        keep_counts(incident)
        ticket, filing = incident.progress.ticket, incident.progress.filing
        incident.progress = Progress(node, incident.id, Phase.ABORTED, ticket=ticket, filing=filing)
    if not incident.commands:
        incident.abort(incident.aborted_by or "whoever ended its workflow in Temporal")


def progressed(state: State, progress: Progress, now: float) -> None:
    incident = state.incidents.get(progress.node)
    if not incident or incident.id != progress.incident:
        facts = state.nodes.get(progress.node)
        # A node that still carries this incident's mark is about to be adopted.
        adoptable = not state.surveyed or (facts and facts.held_for == progress.incident)
        # A dismissal that is yet to be sent has the true reason.
        dismissed = state.dismissals.get(progress.node, ("",))[0] == progress.incident
        if progress.phase is not Phase.CLOSED and not (adoptable or dismissed):
            state.dismissals[progress.node] = (progress.incident, "The incident is already over.")
        return
    state.mark_dirty(progress.node)
    # Orders outlive a reset of the workflow, so they must say that the ticket exists.
    filed = progress.filing.ref != (incident.progress.filing.ref if incident.progress else "")
    incident.news |= filed or not incident.launched
    incident.progress, incident.launched, incident.running = progress, True, True
    incident.commands = [c for c in incident.commands if c.number > progress.last_command]
    if progress.returned_permit >= incident.permit:
        incident.permit = 0
    if progress.phase is Phase.CLOSED:
        close(state, incident, progress.repair or Repair(now, []), progress.outcome, now)


def _orders(state: State, incident: Incident, now: float) -> Assignment:
    found = assess(state, incident, now)
    assignment = Assignment(
        state.next_number(now),
        state.cluster,
        incident.node,
        incident.id,
        uid=incident.uid,
        pool=incident.pool,
        hold=incident.hold,
        faulty_boot=incident.faulty_boot,
        current_boot=state.nodes[incident.node].boot_id,
        due=found.due,
        not_due=found.not_due,
        remedies=state.setup.remedies,
        repeat_offender=repeat_offence(state, found),
        approve=found.approve,
        permit=incident.permit,
        attempt=incident.attempt,
        commands=list(incident.commands),
        aborted_by=incident.aborted_by,
        alarm=incident.alarm,
        notes=list(incident.notes),
        heard=incident.progress is not None,
        held_back=incident.held_back,
        past=state.past_of(incident.node),
        searchable=state.setup.searchable,
        reads_tickets=state.setup.reads_tickets,
        has_gangs=state.setup.has_gangs,
        silences=state.setup.silences,
    )
    if incident.progress:
        assignment.ticket, assignment.filing = incident.progress.ticket, incident.progress.filing
    if spec := found.spec:
        faults = {
            *(incident.hold.faults if incident.hold else ()),
            *(e.fault for e in found.evidence),
        }
        assignment.runbooks = {fault: spec.runbook(fault) for fault in sorted(faults)}
        assignment.timeouts, assignment.drain, assignment.verify = (
            spec.timeouts,
            found.drain,
            spec.verify,
        )
        assignment.most_gpus_unasked, assignment.collector = found.most_gpus_unasked, spec.collector
        assignment.xids = spec.xid_overrides
    return assignment


def inherit(state: State, earlier: State) -> None:
    """Take over, in place, the state of a coordinator that somebody terminated or reset."""
    for key in fields(State):
        setattr(state, key.name, getattr(earlier, key.name))
    state.mark_all_dirty()
    # Whatever it was sending may never have arrived.
    for incident in state.incidents.values():
        incident.news = True
