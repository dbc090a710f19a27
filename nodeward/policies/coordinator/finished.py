"""Records for reports. The coordinator makes them, since only it sees the incidents that queue."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from types import NoneType

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.faults.gpus import FABRIC_ERROR, GPU_FAULTS, UNRESPONSIVE
from nodeward.faults.health import gpu_model
from nodeward.faults.hosts import HOST_FAULTS
from nodeward.model.audit import Action
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Note
from nodeward.model.planned import Stage
from nodeward.model.reasons import Reason
from nodeward.model.records import IncidentRecords, Record
from nodeward.model.suspects import Suspect, gpu_id, singled_out
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import Finished, State
from nodeward.policies.machine import Activity, ActivityEnded, Commands

TASK = "archive"
_BATCH, _GATHER_FOR = 2000, 5.0
# A batch must fit in one of Temporal's payloads.
_NOTES_AT_EACH_END, _NOTES_IN_A_BATCH = 25, 2000
# Another replica finds an archived batch by listing workflows, and that list lags.
_KEEP_FOR = 2 * MINUTE
_OF_THE_HOST = frozenset(fault.name for fault in HOST_FAULTS)
# Cooling, power, the driver and the switches belong to the node, whichever GPU reports them.
_OF_ONE_GPU = {fault.name for fault in GPU_FAULTS} - {
    "GPUTempError",
    "GPUPowerError",
    UNRESPONSIVE,
    FABRIC_ERROR,
}
_TREATED = (
    Action.GPU_RESET,
    Action.ACTION_RUN,
    Action.REBOOT_REQUESTED,
    Action.POWER_CYCLE_REQUESTED,
    Action.REPLACE_REQUESTED,
    Action.TICKET_OPENED,
)


@dataclass(frozen=True, slots=True)
class ArchiveInput:
    number: int
    since: float
    finished: dict[str, Finished]


ARCHIVE = Activity("archiveRecords", ArchiveInput, NoneType, timeout=30, heartbeat=0)


def finish_record(state: State, incident: Incident, outcome: Reason, now: float) -> None:
    incident.record.end(now)
    record = replace(record_of(state, incident), outcome=outcome)
    record.timeline = _timeline(incident, outcome, now)
    if incident.hold and not record.is_planned:
        record.faults = sorted({*record.faults, *incident.hold.faults})
    state.finished[f"{incident.node}/{incident.id}"] = Finished(
        now, record, uid=incident.uid, outcome=outcome if incident.hold else None
    )
    state.set_outcome(incident.id, outcome)


def _timeline(incident: Incident, outcome: Reason, now: float) -> tuple[Note, ...]:
    """Of a long one, the beginning and the end."""
    notes = incident.notes + (incident.progress.notes if incident.progress else [])
    notes.sort(key=lambda note: note.at)
    if not notes or notes[-1].reason != outcome:
        notes.append(Note(now, outcome))
    if (left_out := len(notes) - 2 * _NOTES_AT_EACH_END) > 1:
        gap = Note(notes[_NOTES_AT_EACH_END].at, Reason("NotesLeftOut", count=left_out))
        notes[_NOTES_AT_EACH_END:-_NOTES_AT_EACH_END] = [gap]
    return tuple(notes)


def recent_records(state: State) -> IncidentRecords:
    """The incidents that are open, and those that the database may not have yet."""
    finished = state.finished.values()
    still_open = [record_of(state, incident) for incident in state.incidents.values()]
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
    notes = accumulate(len(one.record.timeline) if one.record else 0 for one in batch.values())
    batch = dict(islice(batch.items(), sum(count <= _NOTES_IN_A_BATCH for count in notes)))
    # Other clusters learn of a GPU's strike only from the database.
    is_urgent = any(one.record and one.record.strikes() for one in batch.values())
    if (due := min(one.at for one in batch.values()) + _GATHER_FOR) > out.now and not is_urgent:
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


def record_of(state: State, incident: Incident) -> Record:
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
    progress, facts = incident.progress, state.nodes.get(incident.node)
    bundle = (progress and progress.bundle) or DiagnosticBundle(0)
    done, suspects = _done(incident), _identified(record.suspects, bundle)
    if any(action in done for action in _TREATED):
        for suspect in blamed(incident, suspects, incident.faults):
            suspect.strike = True
    alone = [suspect.label for suspect in singled_out(suspects, faults)]
    return replace(
        record,
        cluster=state.cluster,
        node=incident.node,
        incident=incident.id,
        faults=faults,
        opened_at=incident.opened_at,
        cordoned_at=record.cordoned_at or (hold.since if hold else 0.0),
        cards=(hold.gpus.cards or sum(hold.gpus.resources.values())) if hold else 0,
        done=done,
        gpus=alone if suspects else record.gpus,
        pool=incident.pool,
        model=gpu_model(facts.traits) if facts else "",
        suspects=suspects,
        driver=bundle.driver,
        readings=tuple(bundle.readings),
        ticket=(progress.filing.url or progress.filing.ref) if progress else "",
        earlier=(),
        must_look_up=False,
    )


def blamed(incident: Incident, gpus: Sequence[Suspect], faults: Collection[str]) -> list[Suspect]:
    """The GPUs that are to blame for `faults`. None is in a storm, planned work or a bad host."""
    is_planned = incident.work and not incident.work.after_fault
    has_bad_host = not _OF_THE_HOST.isdisjoint([*incident.record.faults, *faults])
    if is_planned or has_bad_host or incident.record.in_storm:
        return []
    return [gpu for gpu in singled_out(gpus, _OF_ONE_GPU.intersection(faults)) if gpu.ids]


def _identified(suspects: Sequence[Suspect], bundle: DiagnosticBundle) -> tuple[Suspect, ...]:
    """Copies, with the UUID and the serial number that the node's readings have for each."""
    by_name: dict[str, Suspect] = {}
    for suspect in suspects:
        gpu, cards = replace(suspect), [c for c in bundle.cards if c.is_among([suspect.name])]
        if len(cards) == 1:
            card = cards[0]
            gpu.name = card.uuid if gpu_id(card.uuid) else gpu.name
            gpu.serial = gpu.serial or card.serial
            hardware = (card.pci and f"PCI {card.pci}", card.model)
            gpu.hardware = gpu.hardware or ", ".join(filter(None, hardware))
        same = by_name.setdefault(gpu.name, gpu)
        same.faults = sorted({*same.faults, *gpu.faults})
        same.xids = sorted({*same.xids, *gpu.xids})
    return tuple(by_name.values())
