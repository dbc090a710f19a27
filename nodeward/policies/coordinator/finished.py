"""Records for reports. The coordinator makes them, since only it sees the incidents that queue."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from types import NoneType

from nodeward.model.audit import Action
from nodeward.model.fields import MINUTE
from nodeward.model.planned import Stage
from nodeward.model.reasons import Reason
from nodeward.model.records import IncidentRecords, Record
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import Finished, State
from nodeward.policies.machine import Activity, ActivityEnded, Commands

TASK = "archive"
_BATCH, _GATHER_FOR = 2000, 5.0
# Another replica finds an archived batch by listing workflows, and that list lags.
_KEEP_FOR = 2 * MINUTE


@dataclass(frozen=True, slots=True)
class ArchiveInput:
    number: int
    since: float
    finished: dict[str, Finished]


ARCHIVE = Activity("archiveRecords", ArchiveInput, NoneType, timeout=30, heartbeat=0)


def finish_record(state: State, incident: Incident, outcome: Reason, now: float) -> None:
    incident.record.end(now)
    record = _record_of(state, incident)
    if incident.hold and not record.is_planned:
        record.faults = sorted({*record.faults, *incident.hold.faults})
    state.finished[f"{incident.node}/{incident.id}"] = Finished(
        now, record, uid=incident.uid, outcome=outcome if incident.hold else None
    )
    state.set_outcome(incident.id, outcome)


def recent_records(state: State) -> IncidentRecords:
    """The incidents that are open, and those that the database may not have yet."""
    finished = state.finished.values()
    still_open = [_record_of(state, incident) for incident in state.incidents.values()]
    return IncidentRecords(
        state.records_begin,
        [one.record for one in finished if one.record] + still_open,
        [one.alarm for one in finished if one.alarm],
    )


def archive_next(state: State, out: Commands) -> None:
    for key in [
        k for k, one in state.finished.items() if one.archived and one.at + _KEEP_FOR < out.now
    ]:
        del state.finished[key]
    batch = dict(islice((item for item in state.finished.items() if not item[1].archived), _BATCH))
    if not (batch and out.is_free(TASK)):
        return
    if (due := min(one.at for one in batch.values()) + _GATHER_FOR) > out.now:
        out.wake(due, "Archive the finished incidents")
    else:
        asked = ArchiveInput(state.archives + 1, state.records_begin, batch)
        out.start(TASK, ARCHIVE, asked, "Archive the finished incidents")


def archived(state: State, out: Commands, ended: ActivityEnded) -> None:
    if ended.error:
        return
    state.archives = ended.input.number
    for key, sent in ended.input.finished.items():
        if state.finished.get(key) == sent:
            state.finished[key] = replace(sent, at=out.now, archived=True)


def keep_counts(incident: Incident) -> None:
    """Its workflow is gone, and a new one would count from zero."""
    incident.record.done = _done(incident)


def _done(incident: Incident) -> dict[Action, int]:
    by_remediation = incident.progress.done if incident.progress else {}
    return dict(Counter(incident.record.done) + Counter(by_remediation))


def _record_of(state: State, incident: Incident) -> Record:
    record, hold = incident.record, incident.hold
    faults = sorted({*record.faults, *incident.known_faults})
    # A reboot raises alerts for a moment, which do not make it a repair.
    if (work := incident.work) and not (
        work.stage is Stage.FAILED
        or work.after_fault
        or incident.charged
        or (incident.progress and incident.progress.ticket)
    ):
        faults = [work.kind]
    return replace(
        record,
        cluster=state.cluster,
        node=incident.node,
        incident=incident.id,
        faults=faults,
        opened_at=incident.opened_at,
        cordoned_at=record.cordoned_at or (hold.since if hold else 0.0),
        cards=(hold.gpus.cards or sum(hold.gpus.resources.values())) if hold else 0,
        done=_done(incident),
    )
