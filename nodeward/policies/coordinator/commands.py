"""What people ask of the coordinator."""

from collections.abc import Mapping

from nodeward.model.audit import Action
from nodeward.model.incidents import WITH_A_PERSON, Command, Evidence, Phase, Verb
from nodeward.model.planned import Outcome
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ALL_REMEDIES
from nodeward.policies.coordinator import checks, planned
from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.approvals import answer_for_cordon
from nodeward.policies.coordinator.closing import close, repair_of_everything
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.gates import left_alone
from nodeward.policies.coordinator.holds import adopt
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.replies import with_caveat
from nodeward.policies.coordinator.state import Maintenance, State
from nodeward.policies.messages import Answer, Request


def request(
    state: State, asked: Request, now: float, nodes: Mapping[str, NodeFacts] | None = None
) -> list[Answer]:
    """`nodes`: the whole fleet, since the state does not know a healthy node."""
    answers = []
    for node in asked.nodes:
        incident = state.incidents.get(node)
        refusal = _out_of_date(incident, asked)
        accepted, reason = False, refusal or Reason("InternalError", detail="see the log")
        if not refusal:
            with state.isolating(node, now):
                facts = (nodes or state.nodes).get(node)
                accepted, reason = _request(state, asked, node, facts, now)
                reason = with_caveat(state, reason, node, facts)
        if accepted and incident and asked.verb is not Verb.MAINTENANCE:
            number = state.next_number(now)
            incident.last_command = Command(number, asked.verb, asked.by, now, asked.approval)
        # A selector matches many healthy nodes, for which there was nothing to decide.
        if accepted or incident:
            action = Action.COMMAND if accepted else Action.COMMAND_REFUSED
            command = Reason("Command", reason, verb=asked.verb).with_why(asked.reason)
            state.audit(now, action, command, asked.by, node)
        answers.append(Answer(node, accepted, reason))
    return answers


def _out_of_date(incident: Incident | None, asked: Request) -> Reason | None:
    """A button refers to what its card showed, and the first command about that wins."""
    if asked.incident and (incident is None or incident.id != asked.incident):
        return Reason("IncidentOver")
    last = incident.last_command if incident else None
    # An abort is accepted even from an outdated card.
    if last and asked.turn not in (None, last.number) and asked.verb is not Verb.ABORT:
        return Reason("AnotherCommandFirst", by=last.by, command=last.verb)
    return None


def give_command(
    state: State,
    incident: Incident,
    verb: Verb,
    by: str,
    now: float,
    approval: str = "",
    why: str = "",
) -> None:
    """Pass a command to the remediation, starting one if need be."""
    incident.commands.append(Command(state.next_number(now), verb, by, now, approval, why))
    incident.aborted_by = ""
    incident.launched = incident.unsent = True


def _request(
    state: State, asked: Request, node: str, facts: NodeFacts | None, now: float
) -> tuple[bool, Reason]:
    if refusal := _in_other_hands(state, asked.verb, node, now):
        return False, refusal
    if asked.verb is Verb.HEAL:
        return _heal(state, asked, node, now)
    if asked.verb is Verb.TEST:
        return checks.request(state, asked, node, facts, now)
    if asked.verb is Verb.TAKE_OUT:
        return _take_out(state, asked, node, facts, now)
    if asked.verb is Verb.MAINTENANCE:
        was_set = node in state.maintenance
        state.maintenance[node] = Maintenance(now + asked.seconds, asked.by, asked.reason)
        if asked.seconds:
            return True, Reason("MaintenanceSet", until=now + asked.seconds)
        return True, Reason("MaintenanceEnded" if was_set else "NotInMaintenance")
    incident = state.incidents.get(node)
    is_held = node in state.found_holds and state.nodes[node].cordoned
    if is_held and asked.verb in (Verb.REPAIRED, Verb.RELEASE):
        incident = adopt(state, node, now)
    return _on_incident(state, asked, incident, now) if incident else (False, Reason("NoIncident"))


def _on_incident(
    state: State, asked: Request, incident: Incident, now: float
) -> tuple[bool, Reason]:
    match asked.verb:
        case Verb.ABORT:
            incident.abort(asked.by, asked.reason)
            incident.commands = []
            aborted = Reason("AbortedBy", by=asked.by).with_why(asked.reason)
            state.note(incident, now, Action.ABORTED, aborted, asked.by)
            if not incident.running:
                incident.permit = 0
            return True, Reason("AbortAccepted")
        case Verb.RETRY:
            return _retry(state, incident, asked, now)
        case Verb.APPROVE | Verb.DENY:
            return _answer(state, incident, asked, now)
        case Verb.GO_NOW:
            return _go_now(state, incident, asked, now)
        case Verb.BRING_BACK:
            return _bring_back(state, incident, asked, now)
    if not incident.hold and incident.node in asked.must_verify:
        return False, Reason("OnlyAdminDismisses", node=incident.node)
    if incident.planned and incident.work_outcome is Outcome.NOT_BEGUN:
        planned.skip(state, incident, Reason("WorkEndedBy", by=asked.by), now)
    if not incident.hold:
        outcome = Reason("FaultsDismissedBy", by=asked.by).with_why(asked.reason)
        close(state, incident, repair_of_everything(incident, now), outcome, now, asked.by)
        return True, Reason("FaultsDismissed")
    give_command(state, incident, asked.verb, asked.by, now, why=asked.reason)
    if asked.verb is Verb.RELEASE:
        return True, Reason("ReleaseAccepted")
    # Verification needs the evidence, so nodeward tries to handle it again.
    if incident.has_raised:
        incident.alarm = None
    return True, Reason("RepairAccepted")


def _in_other_hands(state: State, verb: Verb, node: str, now: float) -> Reason | None:
    """Why the command would promise what it cannot do."""
    incident, period = state.incidents.get(node), state.maintenance.get(node)
    work = incident.taken_out if incident else None
    if work and verb in (Verb.HEAL, Verb.REPAIRED, Verb.TAKE_OUT):
        return Reason("IsTakenOut", by=work.by, detail=work.reason, node=node)
    if period and period.until > now and verb in (Verb.HEAL, Verb.TAKE_OUT):
        return Reason("EndMaintenanceFirst", by=period.by, until=period.until, node=node)
    return None


def _take_out(
    state: State, asked: Request, node: str, facts: NodeFacts | None, now: float
) -> tuple[bool, Reason]:
    if not (facts and (pool := state.pools.get(facts.pool))):
        return False, Reason("NoPolicy")
    if pool.spec.dry_run:
        return False, Reason("PoolInDryRun", pool=facts.pool)
    if refusal := left_alone(facts.opted_out, facts.busy):
        return False, refusal
    if (incident := state.incidents.get(node)) and _is_between_actions(incident):
        return False, Reason("RunbookUnderWay", node=node)
    planned.take_out(state, node, asked.by, asked.reason, now)
    return True, Reason("TakeOutAccepted", node=node)


def _is_between_actions(incident: Incident) -> bool:
    """What follows an action may be what applies it, such as the reboot after a flash."""
    if not (progress := incident.progress) or is_with_a_person(incident):
        return False
    has_begun = progress.phase is Phase.RUNNING_ACTION or Action.ACTION_RUN in progress.done
    return has_begun and any(s.is_action or s in ALL_REMEDIES for s in progress.next_steps)


def _bring_back(
    state: State, incident: Incident, asked: Request, now: float
) -> tuple[bool, Reason]:
    if not (work := incident.taken_out):
        return False, Reason("NotTakenOut", node=incident.node)
    brought_back = Reason("BroughtBackBy", by=asked.by).with_why(asked.reason)
    planned.withdraw(state, incident, brought_back, now)
    # Nobody can have repaired a node that was never handed over.
    if incident.phase is not Phase.TAKEN_OUT:
        if work.aborted_by:
            incident.abort(work.aborted_by)
        return True, Reason("NeverTakenOut")
    give_command(state, incident, Verb.REPAIRED, asked.by, now)
    return True, Reason("RepairAccepted")


def _go_now(state: State, incident: Incident, asked: Request, now: float) -> tuple[bool, Reason]:
    pool = state.pool_of(incident.node)
    if not (pool and pool.shut(now)):
        return False, Reason("NoWindowInTheWay")
    incident.skips_window = True
    note = Reason("WindowSkippedBy", by=asked.by).with_why(asked.reason)
    state.note(incident, now, Action.COURSE_CHANGED, note, asked.by)
    return True, Reason("GoNowAccepted")


def is_with_a_person(incident: Incident) -> bool:
    stopped = incident.aborted_by or incident.alarm or incident.cordon_unanswered
    return bool(stopped) or incident.phase in WITH_A_PERSON


def _heal(state: State, asked: Request, node: str, now: float) -> tuple[bool, Reason]:
    by_hand = Evidence(
        f"by-hand/{asked.fault}", asked.fault, now, now, now, by=asked.by, latched=True
    )
    incident = state.incidents.get(node)
    again = incident is not None and is_with_a_person(incident)
    is_healing = incident and incident.charged and asked.fault in incident.faults
    # Without Prometheus, or in a partition, even a heal that has begun waits for a person to ask.
    if is_healing and not (again or state.metrics_trouble or state.is_cut_off(node)):
        return True, Reason("AlreadyHealing", fault=asked.fault)
    incident = add_evidence(state, node, by_hand, now)
    incident.asked_by_hand = True
    note = Reason("HealRequested", by=asked.by, fault=asked.fault).with_why(asked.reason)
    state.note(incident, now, Action.COURSE_CHANGED, note, asked.by)
    if again:
        # Starting over is a new heal, so it is charged like one.
        incident.charged, incident.permit = False, 0
        take_back(state, incident, Verb.HEAL, asked.by, now)
    return True, Reason("HealAccepted", fault=asked.fault)


def _retry(state: State, incident: Incident, asked: Request, now: float) -> tuple[bool, Reason]:
    if not is_with_a_person(incident):
        return False, Reason("NothingStuck", incident.reason, phase=incident.phase)
    take_back(state, incident, Verb.RETRY, asked.by, now, asked.reason)
    if not incident.hold:
        note = Reason("RetryRequested", by=asked.by).with_why(asked.reason)
        state.note(incident, now, Action.COURSE_CHANGED, note, asked.by)
    return True, Reason("RetryAccepted")


def take_back(
    state: State, incident: Incident, verb: Verb, by: str, now: float, why: str = ""
) -> None:
    incident.aborted_by, incident.alarm, incident.cordoned_again = "", None, []
    incident.cordon_unanswered = False
    if incident.hold:
        incident.attempt = state.next_number(now)
        give_command(state, incident, verb, by, now, why=why)


def _answer(state: State, incident: Incident, asked: Request, now: float) -> tuple[bool, Reason]:
    last, pending = incident.last_command, incident.open_approval(now)
    if last and last.approval and last.approval == asked.approval:
        return False, Reason("AlreadyAnswered", by=last.by)
    if not pending:
        return False, Reason("NoApprovalOpen")
    if pending.id != asked.approval:
        return False, Reason("ApprovalOutdated", given=asked.approval, id=pending.id)
    approved = asked.verb is Verb.APPROVE
    if incident.hold:
        give_command(state, incident, asked.verb, asked.by, now, pending.id, asked.reason)
    else:
        answer_for_cordon(state, incident, asked.by, asked.reason, now, approved=approved)
    return True, Reason(
        "AnswerAccepted", step=pending.step, answer="approved" if approved else "denied"
    )
