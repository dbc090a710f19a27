"""What needs a person, and whether somebody should be woken for it.

What can wait is left to its ticket. It is paged only if there is none, and then with low urgency.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from nodeward.model import rollouts
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State

# Long enough to see a storm as one, and to miss a state that only passes.
GATHER_FOR = 10.0
_TRACKER_MAY_FAIL_FOR = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Need:
    # The same for as long as it lasts, also after a restart.
    key: str
    urgent: bool
    title: Reason
    reason: Reason | None
    node: str = ""
    # How long it must last to be paged.
    after: float = GATHER_FOR


def needs_of(state: State) -> dict[str, Need]:
    needs = (*_of_alarms(state), *_of_rollouts(state), *_of_nodes(state), *_of_holds(state))
    return {need.key: need for need in needs}


def _of_alarms(state: State) -> Iterator[Need]:
    for name, alarm in sorted(state.alarms.items()):
        key, why = f"alarm/{alarm.key.rpartition('/')[2]}", alarm.reason
        if not name.endswith("/waiting"):
            yield Need(key, True, why, why)
        elif after := _lacks_ticket(state, state.outbox.error):
            yield Need(key, False, why, None, after=after)


def _of_rollouts(state: State) -> Iterator[Need]:
    for name, rollout in sorted(state.rollouts.items()):
        why = rollout.reason
        if rollout.phase is rollouts.Phase.PAUSED and why and why.code != "RolloutPausedBy":
            title = Reason("RolloutNeedsPerson", name=name)
            yield Need(f"rollout/{rollout.id}/{rollout.calls}", True, title, why)


def _of_nodes(state: State) -> Iterator[Need]:
    phases = (Phase.AWAITING_APPROVAL, Phase.NEEDS_PERSON, Phase.AWAITING_REPAIR)
    for node in sorted(node for node, one in state.incidents.items() if one.phase in phases):
        incident = state.incidents[node]
        if not (incident.hold or _is_live(state, node)):
            continue
        faults, why, progress = incident.known_faults, incident.reason, incident.progress
        if incident.phase is Phase.AWAITING_REPAIR:
            error = progress.ticket_error if progress and not progress.filing.ref else ""
            if after := _lacks_ticket(state, error):
                title = Reason("NodeNeedsRepair", node=node, faults=faults)
                yield Need(f"repair/{incident.id}", False, title, why, node, after)
        elif _is_unanswered(incident):
            asks = incident.phase is Phase.AWAITING_APPROVAL
            title = Reason("NodeAsks" if asks else "NodeNeedsPerson", node=node, faults=faults)
            # An acknowledged page calls nobody, so each question after an answer has a new one.
            yield Need(f"node/{incident.id}/{incident.turn}", True, title, why, node)


def _of_holds(state: State) -> Iterator[Need]:
    for node, found in sorted(state.found_holds.items()):
        facts = state.nodes.get(node)
        if facts and facts.cordoned and node not in state.incidents and _is_live(state, node):
            title = Reason("NodeNeedsPerson", node=node, faults=found.hold.faults)
            yield Need(f"hold/{node}", False, title, Reason("HoldNotAdopted", node=node), node)


def _is_unanswered(incident: Incident) -> bool:
    """The phase alone does not say: it outlasts an answer until the next step has begun."""
    progress = incident.progress
    trouble = progress.reason.cause if progress and progress.reason else None
    # Whoever denies a step knows that the node waits.
    if incident.commands or incident.aborted_by or (trouble and trouble.code == "Denied"):
        return False
    if incident.alarm or incident.cordon_approval or incident.cordon_unanswered:
        return True
    return progress is not None and (
        progress.approval is not None
        or progress.next_steps[:1] in ([Step.TICKET], [Step.AWAIT_PERSON])
    )


def _is_live(state: State, node: str) -> bool:
    pool = state.pool_of(node)
    return pool is not None and not pool.spec.dry_run


def _lacks_ticket(state: State, error: str) -> float:
    """How long to wait before a page takes the ticket's place. 0: the ticket is there."""
    if not state.setup.has_tracker:
        return GATHER_FOR
    return _TRACKER_MAY_FAIL_FOR if error else 0.0
