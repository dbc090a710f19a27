"""The people on call and the repair shop. They approve all that they are asked, and take time."""

from collections import Counter
from collections.abc import Callable
from math import inf

from nodeward.model.audit import Action, Entry
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import WITH_A_PERSON, Phase, Verb
from nodeward.model.reasons import Reason
from nodeward.model.records import is_trip
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import commands, pauses
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.messages import Progress, Request
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.clock import Clock
from nodeward.rehearsal.machines import Machines

_ON_CALL = "on-call"
# After so many tries at a stuck step, the node goes to the repair shop.
_MOST_RETRIES = 3
# If people took no time, a node that comes straight back to them would stop the clock.
_QUICKEST = MINUTE


class People:
    def __init__(
        self,
        clock: Clock,
        assumed: Assumptions,
        machines: Machines,
        state: State,
        changed: Callable[[], None],
    ) -> None:
        self._clock, self._assumed, self._machines = clock, assumed, machines
        self._state, self._changed = state, changed
        # The incidents that somebody is on the way to, and how often each has been retried.
        self._attended: set[str] = set()
        self._retries: Counter[str] = Counter()

    def hear(self, entry: Entry) -> None:
        assumed, incident = self._assumed, self._state.incidents.get(entry.node)
        if is_trip(entry):
            takes = assumed.time(assumed.resume_time, "resume", entry.at)
            self._clock.after(takes, lambda: self._resume(entry.pool))
        elif incident and entry.action is Action.APPROVAL_ASKED:
            step = entry.reason.params["step"]
            takes = self._machines.time_for(entry.node, f"approve {step}", assumed.approve_time)
            self._clock.after(takes, lambda: self._approve(incident, entry.at))
        elif incident and entry.action is Action.ESCALATED and not incident.hold:
            self._ask_again(incident)
        elif incident and entry.action is Action.HELD_BACK and _asks_for_repair(entry.reason):
            self._send_somebody(incident, Verb.REPAIRED)

    def see(self, progress: Progress) -> None:
        incident = self._state.incidents.get(progress.node)
        if incident and _is_handed_over(progress):
            stuck = progress.phase is Phase.NEEDS_PERSON
            retry = stuck and self._retries[incident.id] < _MOST_RETRIES
            self._send_somebody(incident, Verb.RETRY if retry else Verb.REPAIRED)
        elif incident and progress.wants_permit and _asks_for_repair(incident.held_back):
            self._send_somebody(incident, Verb.REPAIRED)

    def _send_somebody(self, incident: Incident, verb: Verb) -> None:
        if incident.id not in self._attended:
            self._attended.add(incident.id)
            takes = self._time_to(verb, incident.node)
            self._clock.after(takes, lambda: self._attend(incident, verb))

    def _time_to(self, verb: Verb, node: str) -> float:
        assumed = self._assumed
        median = assumed.resume_time if verb is Verb.RETRY else assumed.repair_time
        takes = self._machines.time_for(node, verb, median)
        if verb is Verb.REPAIRED and assumed.recorded_repairs:
            recorded = (fault.lasted for fault in self._machines.faults[node].values())
            takes = max((lasted for lasted in recorded if lasted < inf), default=takes)
        return max(takes, _QUICKEST)

    def _attend(self, incident: Incident, verb: Verb) -> None:
        self._attended.discard(incident.id)
        wanted = _is_handed_over(incident.progress) or _asks_for_repair(incident.reason)
        if wanted and self._state.incidents.get(incident.node) is incident:
            self._retries[incident.id] += verb is Verb.RETRY
            if verb is Verb.REPAIRED:
                self._machines.repair(incident.node)
            self._say(verb, incident)

    def _ask_again(self, incident: Incident) -> None:
        """Nobody approved the cordon in time. A retry is refused for as long as the node queues."""

        def retry() -> None:
            self._say(Verb.RETRY, incident)
            if incident.cordon_unanswered and self._state.incidents.get(incident.node) is incident:
                self._ask_again(incident)

        self._clock.after(self._time_to(Verb.RETRY, incident.node), retry)

    def _approve(self, incident: Incident, asked_at: float) -> None:
        approval = incident.open_approval(self._clock.now)
        if approval and approval.asked_at == asked_at:
            self._say(Verb.APPROVE, incident, approval.id)

    def _say(self, verb: Verb, incident: Incident, approval: str = "") -> None:
        asked = Request(verb, [incident.node], _ON_CALL, approval=approval, incident=incident.id)
        commands.request(self._state, asked, self._clock.now)
        self._changed()

    def _resume(self, pool: str) -> None:
        if stop := pauses.stop_of(self._state, pool):
            pauses.pause(self._state, pauses.Pause(False, _ON_CALL, pool, stop), self._clock.now)
            self._changed()


def _is_handed_over(progress: Progress | None) -> bool:
    """The phase alone may still be the last step's."""
    if progress is None:
        return False
    return progress.phase in WITH_A_PERSON and progress.next_steps[:1] == [Step.AWAIT_PERSON]


def _asks_for_repair(reason: Reason | None) -> bool:
    """A fault that needs hardware work has cleared before the drain, and its ticket stands."""
    return reason is not None and reason.code == "FaultCleared"
