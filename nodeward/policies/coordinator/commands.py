"""What people ask of the coordinator."""

from dataclasses import dataclass

from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.closing import close, cure_of_everything
from nodeward.policies.coordinator.state import Incident, Maintenance, State
from nodeward.policies.messages import WITH_A_PERSON, Command, Evidence, Verb
from nodeward.policies.wording import moment


@dataclass(frozen=True, slots=True)
class Request:
    verb: Verb
    nodes: list[str]
    by: str
    fault: str = ""
    approval: str = ""
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Answer:
    node: str
    accepted: bool
    message: str


@dataclass(frozen=True, slots=True)
class Pause:
    """Pause or resume one pool, or with no pool named, all of them."""

    paused: bool
    by: str
    pool: str = ""


def pause(state: State, asked: Pause, now: float) -> None:
    reason = f"by {asked.by} since {moment(now)}" if asked.paused else ""
    if not asked.pool:
        state.all_paused = reason
    if asked.pool and asked.pool not in state.pools:
        # No worker has brought its policy yet, and the stop must be there when one does.
        state.left_paused = reason
    elif not (asked.pool or asked.paused):
        state.left_paused = state.left_tripped = ""
    for name, pool in state.pools.items():
        if name == asked.pool or not (asked.pool or asked.paused):
            pool.paused = reason
            if not asked.paused:
                pool.reset_breaker(now)


def request(state: State, asked: Request, now: float) -> list[Answer]:
    return [Answer(node, *_request(state, asked, node, now)) for node in asked.nodes]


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
            incident.note(now, f"Aborted by {asked.by}.")
            if not incident.running:
                incident.permit = 0
            return True, "Aborted. Nothing more is done to it, and a cordon stays."
        case Verb.RETRY:
            return _retry(state, incident, asked.by, now)
        case Verb.APPROVE | Verb.DENY:
            return _answer(state, incident, asked, now)
    if not incident.hold:
        close(state, incident, cure_of_everything(incident, now), now)
        return True, "nodeward does not hold it, so its faults are just put aside."
    give_command(state, incident, asked.verb, asked.by, now)
    if asked.verb is Verb.RELEASE:
        return True, "It will be released without verification."
    return True, "It will be verified, and released if it passes."


def _is_with_a_person(incident: Incident) -> bool:
    return bool(incident.aborted_by or incident.alarm) or incident.phase in WITH_A_PERSON


def _heal(state: State, asked: Request, node: str, now: float) -> tuple[bool, str]:
    word = Evidence(f"by-hand/{asked.fault}", asked.fault, now, now, now, by=asked.by, latched=True)
    incident = state.incidents.get(node)
    again = incident is not None and _is_with_a_person(incident)
    if incident and not again and incident.charged and asked.fault in incident.faults:
        return True, f"It is already being healed for {asked.fault}."
    incident = add_evidence(state, node, word, now)
    incident.asked_by_hand = True
    incident.note(now, f"{asked.by} asked for a heal of {asked.fault}.")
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
    if incident.hold:
        incident.attempt = state.next_number(now)
        give_command(state, incident, verb, by, now)


def _answer(state: State, incident: Incident, asked: Request, now: float) -> tuple[bool, str]:
    pending = incident.progress.approval if incident.progress and not incident.aborted_by else None
    if not pending or pending.expires <= now:
        return False, "It is not waiting for an approval."
    if pending.id != asked.approval:
        return False, f'The request "{asked.approval}" is over. The open one is "{pending.id}".'
    if earlier := next((c for c in incident.commands if c.approval == pending.id), None):
        return False, f"{earlier.by} has already answered."
    give_command(state, incident, asked.verb, asked.by, now, pending.id)
    return True, f"The {pending.step} is {'approved' if asked.verb is Verb.APPROVE else 'denied'}."
