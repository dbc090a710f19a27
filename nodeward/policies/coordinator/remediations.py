"""The coordinator sends assignments to the remediations, and applies their progress."""

from collections.abc import Collection
from dataclasses import dataclass

from nodeward.model.audit import Action
from nodeward.model.incidents import OnlyReported, Phase, Repair
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import check_results, checks, planned
from nodeward.policies.coordinator.assessment import assess, repeat_offence
from nodeward.policies.coordinator.closing import close
from nodeward.policies.coordinator.finished import keep_counts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.node_faults import heeded_by
from nodeward.policies.messages import Assignment, Progress

# More remediations than this at once make Temporal slower, until their heartbeats time out.
_MOST_BUSY = 32
BUSY_FOR = 3.0
_MANY_PERMITS = 100


@dataclass(frozen=True, slots=True)
class Delivery:
    assignment: Assignment
    # Only the first assignment may start a workflow. One that a person ended must stay ended.
    start: bool


def take_deliveries(
    state: State, most: int, now: float, but: Collection[str] = ()
) -> list[Delivery]:
    """The next assignments to send. Permits go first: their slots are already spent."""
    deliveries = []
    for node in list(state.dismissals)[:most]:
        dismissed, reason = state.dismissals[node]
        assignment = Assignment(
            state.next_number(now), state.cluster, node, dismissed, closed=reason
        )
        deliveries.append(Delivery(assignment, start=False))
    if deliveries:
        return deliveries
    waiting = [i for i in _unsent(state) if i.node in state.nodes and i.node not in but]
    waiting.sort(key=lambda i: (not (i.permit or i.commands), i.seniority))
    if new := [i.node for i in waiting if not (i.running or i.commands)]:
        later = {*new[max(0, _MOST_BUSY - _busy(state, now)) :]}
        waiting = [i for i in waiting if i.node not in later]
    permits = sum(bool(i.permit) for i in state.incidents.values()) if waiting else 0
    for incident in waiting[:most]:
        state.unsaved.add(incident.node)
        with state.isolating(incident.node, now):
            assignment = _assignment(state, incident, now)
            assignment.is_one_of_many = permits > _MANY_PERMITS
            deliveries.append(Delivery(assignment, not incident.running))
        incident.unsent = False
    return deliveries


def _busy(state: State, now: float) -> int:
    """How many remediations are going from step to step, and not waiting in one."""
    running = (incident.progress for incident in state.incidents.values() if incident.running)
    return sum(not progress or _has_just_stepped(progress, now) for progress in running)


def _has_just_stepped(progress: Progress, now: float) -> bool:
    return abs(now - progress.at) < BUSY_FOR and not progress.step_waits


def waits_to_start(state: State) -> bool:
    return any(not i.running and i.node in state.nodes for i in _unsent(state))


def _unsent(state: State) -> list[Incident]:
    incidents = (state.incidents.get(node) for node in state.dirty.unsent)
    waiting = [i for i in incidents if i and i.unsent and i.launched]
    state.dirty.unsent = {incident.node for incident in waiting}
    return waiting


def put_back(state: State, deliveries: list[Delivery]) -> None:
    """These may not have arrived, so send them again."""
    for assignment in (delivery.assignment for delivery in deliveries):
        if incident := state.incidents.get(assignment.node):
            incident.unsent = True
            state.mark_dirty(assignment.node)


def delivered(state: State, deliveries: list[Delivery], missing: list[str], now: float) -> None:
    for assignment in (delivery.assignment for delivery in deliveries):
        if (
            assignment.closed
            and state.dismissals.get(assignment.node, ("",))[0] == assignment.incident
        ):
            del state.dismissals[assignment.node]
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
    state.note(incident, now, Action.ABORTED, Reason("WorkflowEnded"))
    incident.running, incident.permit = False, 0
    incident.launched = bool(incident.commands)
    if incident.progress:
        keep_counts(incident)
        ticket, filing = incident.progress.ticket, incident.progress.filing
        # This is shown only once a command has asked for a new workflow.
        starting = Phase.QUEUED, Reason("RemediationStarting")
        incident.progress = Progress(node, incident.id, *starting, ticket=ticket, filing=filing)
    if not incident.commands:
        incident.abort(incident.aborted_by or "whoever ended its workflow in Temporal")


def progressed(state: State, progress: Progress, now: float) -> None:
    incident = state.incidents.get(progress.node)
    if not incident or incident.id != progress.incident:
        facts = state.nodes.get(progress.node)
        # A node that still carries this incident's hold is about to be adopted.
        adoptable = not state.synced or (facts and facts.held_for == progress.incident)
        # A dismissal that is yet to be sent has the true reason.
        dismissed = state.dismissals.get(progress.node, ("",))[0] == progress.incident
        if progress.phase is not Phase.CLOSED and not (adoptable or dismissed):
            state.dismissals[progress.node] = (progress.incident, Reason("AlreadyOver"))
        return
    if incident.progress and progress.number < incident.progress.number:
        return
    state.mark_dirty(progress.node)
    # An assignment outlives a reset of the workflow, so it must say that the ticket exists.
    filed = progress.filing.ref != (incident.progress.filing.ref if incident.progress else "")
    incident.unsent |= filed or not incident.launched
    incident.progress, incident.launched, incident.running = progress, True, True
    incident.commands = [c for c in incident.commands if c.number > progress.last_command]
    if progress.returned_permit >= incident.permit:
        incident.permit = 0
    check_results.heard(state, incident, progress.checked, now)
    planned.note_failure(state, incident, now)
    if progress.phase is Phase.CLOSED:
        outcome = progress.outcome or Reason("Over")
        released = incident.last_command if incident.is_being_released else None
        by = released.by if released else ""
        # A later command may have come too late to stop the release.
        by = outcome.params["by"] if outcome.code == "ReleasedUnverified" else by
        close(state, incident, progress.repair or Repair(now, []), outcome, now, by)


def _assignment(state: State, incident: Incident, now: float) -> Assignment:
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
        booted_at=state.nodes[incident.node].booted_at,
        due=found.due,
        not_due=found.not_due,
        remedies=state.setup.remedies,
        repeat_offender=repeat_offence(state, found),
        approve=found.approve,
        permit=incident.permit,
        attempt=incident.attempt,
        commands=list(incident.commands),
        aborted_by=incident.aborted_by,
        aborted_why=incident.aborted_why,
        alarm=incident.alarm,
        notes=list(incident.notes),
        heard=incident.progress is not None,
        held_back=incident.held_back,
        searchable=state.setup.searchable,
        reads_tickets=state.setup.reads_tickets,
        has_gangs=state.setup.has_gangs,
        silences=state.setup.silences,
        has_metrics=state.setup.has_metrics,
        work=incident.work,
        checks=checks.orders_for(state, incident, now),
    )
    if incident.progress:
        assignment.ticket, assignment.filing = incident.progress.ticket, incident.progress.filing
    if spec := found.spec:
        held_for = {f: spec.runbook(f) for f in (incident.hold.faults if incident.hold else ())}
        assignment.runbooks = dict(sorted((held_for | found.runbooks(found.evidence)).items()))
        if work := incident.work:
            assignment.runbooks[work.kind] = work.runbook
        assignment.timeouts, assignment.drain, assignment.verify = (
            spec.timeouts,
            found.drain,
            spec.verify,
        )
        assignment.most_gpus_unasked, assignment.collector = found.most_gpus_unasked, spec.collector
        assignment.gpu_faults = spec.gpu_faults
        assignment.xids, assignment.heeded = spec.xid_overrides, heeded_by(spec)
        # Its condition stays until the next boot, and must not fail a verification.
        for known in found.reported:
            if (
                known.only_reported is OnlyReported.PODS_VOLUME
                and known.fault in assignment.heeded.faults
            ):
                assignment.heeded.faults.remove(known.fault)
    return assignment


def send_all_again(state: State) -> None:
    """For a state that was recovered: whatever its run was sending may never have arrived."""
    state.mark_all_dirty()
    for incident in state.incidents.values():
        incident.unsent = True
