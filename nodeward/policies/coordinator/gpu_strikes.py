"""A GPU that has failed in one node, and fails again in another, gets a ticket and no reboot."""

from dataclasses import dataclass
from itertools import islice

from nodeward.model.fields import DAY
from nodeward.model.reasons import Reason
from nodeward.model.suspects import Strike
from nodeward.policies.coordinator.finished import blamed, record_of
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.machine import Activity, ActivityEnded, Commands

TASK = "gpu-strikes"
_COUNT_FOR = 90 * DAY
_AT_ONCE, _MOST_KEPT = 200, 10


@dataclass(frozen=True, slots=True)
class StrikesInput:
    # The UUIDs and serial numbers of each node's faulty GPUs.
    gpus: dict[str, list[str]]
    since: float


# It runs beside the cordon. One short try: with no answer, the repair goes ahead as usual.
FIND_STRIKES = Activity(
    "findGpuStrikes", StrikesInput, list[Strike], 3, 0, schedule_to_start=2, attempts=1
)


def look_up(state: State, out: Commands) -> None:
    due = (incident for incident in state.incidents.values() if _is_due(incident))
    gpus = {incident.node: _ids(incident) for incident in islice(due, _AT_ONCE)}
    if gpus and out.is_free(TASK):
        asked = StrikesInput(gpus, out.now - _COUNT_FOR)
        out.start(TASK, FIND_STRIKES, asked, "Check whether these GPUs have failed in other nodes")


def awaited(state: State, out: Commands) -> set[str]:
    """The nodes whose remediation starts only when the look-up has ended."""
    incidents = state.incidents.values() if out.running(TASK) else ()
    return {one.node for one in incidents if _is_due(one) and not one.running}


def looked_up(state: State, _: Commands, ended: ActivityEnded) -> None:
    asked: StrikesInput = ended.input
    # The database lacks the incidents that are open or have only just ended.
    recent = [one.record for one in state.finished.values() if one.record]
    recent += [record_of(state, one) for one in state.incidents.values() if one.progress]
    strikes = [*(ended.result or []), *(strike for one in recent for strike in one.strikes())]
    for node, ids in asked.gpus.items():
        if not (incident := state.incidents.get(node)) or _ids(incident) != ids:
            continue
        elsewhere = {
            (strike.at, strike.cluster, strike.node): strike
            for strike in strikes
            if {*strike.ids} & {*ids}
            and (strike.cluster, strike.node) != (state.cluster, node)
            and strike.at < incident.opened_at
        }
        incident.record.earlier = tuple(elsewhere[key] for key in sorted(elsewhere)[-_MOST_KEPT:])
        incident.record.must_look_up = False
        state.unsaved.add(node)
        if elsewhere:
            incident.unsent = True
            state.mark_dirty(node)


def _is_due(incident: Incident) -> bool:
    return incident.record.must_look_up and not incident.record.in_storm


def _ids(incident: Incident) -> list[str]:
    return sorted({one for suspect in incident.record.suspects for one in suspect.ids})


def failed_elsewhere(incident: Incident, faults: set[str]) -> Reason | None:
    """`faults` are those that are due. A person who asks for a reboot is obeyed."""
    record = incident.record
    if not record.earlier or incident.asked_by_hand:
        return None
    for suspect in blamed(incident, record.suspects, faults):
        if its := [strike for strike in record.earlier if suspect.ids & {*strike.ids}]:
            last = its[-1]
            where = f"{last.cluster}/{last.node}"
            return Reason(
                "GpuFailedElsewhere", gpu=suspect.label, node=where, at=last.at, faults=last.faults
            )
    return None
