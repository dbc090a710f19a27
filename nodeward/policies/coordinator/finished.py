"""The coordinator keeps the books, since it alone sees every incident, a queued one too."""

from collections import Counter
from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.records import IncidentRecords, Record
from nodeward.policies.coordinator.state import Incident, State

# A run's books go into one memo, which must stay under Temporal's 2 MiB once compressed.
MOST_RECORDS = 20_000


def finish_record(state: State, incident: Incident, now: float) -> None:
    """The incident is over."""
    incident.record.end(now)
    if len(state.books.records) < MOST_RECORDS:
        state.books.records.append(_record_of(state, incident))
    else:
        state.books.left_out += 1


def books_of(state: State) -> IncidentRecords:
    """This run's books, with the incidents that are still open."""
    still_open = [_record_of(state, incident) for incident in state.incidents.values()]
    return replace(state.books, records=state.books.records + still_open)


def keep_counts(incident: Incident) -> None:
    """Its workflow is gone, and another would count from nothing."""
    incident.record.done = _done(incident)


def _done(incident: Incident) -> dict[Action, int]:
    by_remediation = incident.progress.done if incident.progress else {}
    return dict(Counter(incident.record.done) + Counter(by_remediation))


def _record_of(state: State, incident: Incident) -> Record:
    record, hold = incident.record, incident.hold
    return replace(
        record,
        cluster=state.cluster,
        node=incident.node,
        incident=incident.id,
        faults=sorted({*record.faults, *incident.known_faults}),
        opened_at=incident.opened_at,
        cordoned_at=record.cordoned_at or (hold.since if hold else 0.0),
        cards=(hold.gpus.cards or sum(hold.gpus.resources.values())) if hold else 0,
        done=_done(incident),
    )
