"""What people ask of the coordinator."""

from dataclasses import dataclass

from nodeward.model.audit import Action
from nodeward.model.incidents import WITH_A_PERSON, Command, Evidence, Phase, Verb
from nodeward.model.wording import moment
from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.approvals import answer_for_cordon
from nodeward.policies.coordinator.closing import close, repair_of_everything
from nodeward.policies.coordinator.state import Incident, Maintenance, State


@dataclass(frozen=True, slots=True)
class Request:
    verb: Verb
    nodes: list[str]
    by: str
    fault: str = ""
    approval: str = ""
    seconds: float = 0.0
    # What the caller saw, if they say.
    incident: str = ""
    turn: int | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    node: str
    accepted: bool
    message: str


def request(state: State, asked: Request, now: float) -> list[Answer]:
    answers = []
    for node in asked.nodes:
        incident = state.incidents.get(node)
        refusal = _out_of_date(incident, asked)
        accepted, message = (False, refusal) if refusal else _request(state, asked, node, now)
        if accepted and incident and asked.verb is not Verb.MAINTENANCE:
            number = state.next_number(now)
            incident.last_word = Command(number, asked.verb, asked.by, now, asked.approval)
        # A selector matches many healthy nodes, for which there was nothing to decide.
        if accepted or incident:
            action = Action.COMMAND if accepted else Action.COMMAND_REFUSED
            state.record(now, action, f"{asked.verb}: {message}", asked.by, node)
        answers.append(Answer(node, accepted, message))
    return answers


def actions_for(incident: Incident, now: float) -> list[Verb]:
    """The buttons to offer."""
    if incident.open_approval(now):
        return [Verb.APPROVE, Verb.DENY]
    if incident.commands or incident.phase in (Phase.REPORTED, Phase.DRY_RUN, Phase.RELEASING):
        return []
    if not _is_with_a_person(incident):
        return [Verb.ABORT]
    # Waiting for parts is the one wait that a retry does not shorten.
    for_parts = incident.progress and incident.progress.for_parts and not incident.aborted_by
    return [*([Verb.REPAIRED] if incident.hold else []), *([] if for_parts else [Verb.RETRY])]


def _out_of_date(incident: Incident | None, asked: Request) -> str:
    """A button speaks of what its card showed, and the first word on that wins."""
    if asked.incident and (incident is None or incident.id != asked.incident):
        return "That incident is over."
    word = incident.last_word if incident else None
    # A stop is never too late.
    if word and asked.turn not in (None, word.number) and asked.verb is not Verb.ABORT:
        return f"{word.by} came first, with {word.verb}."
    return ""


def give_command(
    state: State, incident: Incident, verb: Verb, by: str, now: float, approval: str = ""
) -> None:
    """Pass a command to the remediation, starting one if need be."""
    incident.commands.append(Command(state.next_number(now), verb, by, now, approval))
    incident.aborted_by = ""
    incident.launched = incident.news = True


def _request(state: State, asked: Request, node: str, now: float) -> tuple[bool, str]:
    if asked.verb is Verb.HEAL:
        return _heal(state, asked, node, now)
    if asked.verb is Verb.MAINTENANCE:
        state.maintenance[node] = Maintenance(now + asked.seconds, asked.by)
        until = moment(now + asked.seconds)
        return (
            True,
            f"Its faults are ignored until {until}." if asked.seconds else "Maintenance is over.",
        )
    incident = state.incidents.get(node)
    if not incident:
        return False, "It has no open incident."
    match asked.verb:
        case Verb.ABORT:
            incident.abort(asked.by)
            incident.commands = []
            state.note(incident, now, Action.ABORTED, f"Aborted by {asked.by}.", asked.by)
            if not incident.running:
                incident.permit = 0
            return True, "Aborted. Nothing more is done to it, and a cordon stays."
        case Verb.RETRY:
            return _retry(state, incident, asked.by, now)
        case Verb.APPROVE | Verb.DENY:
            return _answer(state, incident, asked, now)
    if not incident.hold:
        outcome = f"{asked.by} put its faults aside."
        close(state, incident, repair_of_everything(incident, now), outcome, now)
        return True, "nodeward does not hold it, so its faults are just put aside."
    give_command(state, incident, asked.verb, asked.by, now)
    if asked.verb is Verb.RELEASE:
        return True, "It will be released without verification."
    return True, "It will be verified, and released if it passes."


def _is_with_a_person(incident: Incident) -> bool:
    stopped = incident.aborted_by or incident.alarm or incident.cordon_unanswered
    return bool(stopped) or incident.phase in WITH_A_PERSON


def _heal(state: State, asked: Request, node: str, now: float) -> tuple[bool, str]:
    word = Evidence(f"by-hand/{asked.fault}", asked.fault, now, now, now, by=asked.by, latched=True)
    incident = state.incidents.get(node)
    again = incident is not None and _is_with_a_person(incident)
    if incident and not again and incident.charged and asked.fault in incident.faults:
        return True, f"It is already being healed for {asked.fault}."
    incident = add_evidence(state, node, word, now)
    incident.asked_by_hand = True
    note = f"{asked.by} asked for a heal of {asked.fault}."
    state.note(incident, now, Action.COURSE_CHANGED, note, asked.by)
    if again:
        # Starting over is a new heal, so it is charged like one.
        incident.charged, incident.permit = False, 0
        take_back(state, incident, Verb.HEAL, asked.by, now)
    return True, f"It will be handled as {asked.fault}, within the pool's budgets."


def _retry(state: State, incident: Incident, by: str, now: float) -> tuple[bool, str]:
    if not _is_with_a_person(incident):
        return False, f"Nothing is stuck: it is {incident.phase}. {incident.waiting_for}".strip()
    take_back(state, incident, Verb.RETRY, by, now)
    return True, "The step that was stuck will be tried again."


def take_back(state: State, incident: Incident, verb: Verb, by: str, now: float) -> None:
    incident.aborted_by, incident.alarm, incident.cordoned_again = "", "", []
    incident.cordon_unanswered = False
    if incident.hold:
        incident.attempt = state.next_number(now)
        give_command(state, incident, verb, by, now)


def _answer(state: State, incident: Incident, asked: Request, now: float) -> tuple[bool, str]:
    word, pending = incident.last_word, incident.open_approval(now)
    if word and word.approval and word.approval == asked.approval:
        return False, f"{word.by} has already answered."
    if not pending:
        return False, "It is not waiting for an approval."
    if pending.id != asked.approval:
        return False, f'The request "{asked.approval}" is over. The open one is "{pending.id}".'
    approved = asked.verb is Verb.APPROVE
    if incident.hold:
        give_command(state, incident, asked.verb, asked.by, now, pending.id)
    else:
        answer_for_cordon(state, incident, asked.by, now, approved=approved)
    return True, f"The {pending.step} is {'approved' if approved else 'denied'}."
