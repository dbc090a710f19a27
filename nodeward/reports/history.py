"""The incidents of one node or one GPU, and the evidence that a vendor asks for with a return."""

from collections.abc import Collection, Iterable
from datetime import datetime

from nodeward.model.audit import Action
from nodeward.model.records import Record
from nodeward.model.suspects import Suspect
from nodeward.model.wording import as_time, counted, moment, one_line
from nodeward.reports.tables import Sheet
from nodeward.views.models import TimelineEntry, View, timeline
from nodeward.views.sentences import text
from nodeward.views.terms import fault_names

_STEPS = {
    Action.PLUGIN_RESTARTED: "device plugin restart",
    Action.GPU_RESET: "GPU reset",
    Action.ACTION_RUN: "site action",
    Action.REBOOT_REQUESTED: "reboot",
    Action.POWER_CYCLE_REQUESTED: "power cycle",
    Action.REPLACE_REQUESTED: "replacement",
    Action.TICKET_OPENED: "ticket",
}


class PastGpu(View):
    name: str
    serial: str
    hardware: str
    faults: list[str]
    xids: list[str]
    # The fault was this GPU's alone.
    strike: bool


class PastIncident(View):
    cluster: str
    node: str
    pool: str
    incident: str
    faults: list[str]
    planned: bool
    in_storm: bool
    opened_at: datetime
    ended_at: datetime | None
    # How often each step was taken, by its action in the audit log.
    steps: dict[Action, int]
    outcome: str
    ticket: str
    model: str
    driver: str
    gpus: list[PastGpu]
    readings: list[str]
    # Empty while it is open, and for an incident that an older release ended.
    timeline: list[TimelineEntry]


class IncidentHistory(View):
    """The latest comes first."""

    incidents: list[PastIncident]


def history_of(records: Iterable[Record], gpu_ids: Collection[str] = ()) -> IncidentHistory:
    """With `gpu_ids`, an incident shows only that GPU."""
    latest_first = sorted(records, key=lambda r: (-r.opened_at, r.cluster, r.node))
    return IncidentHistory(incidents=[_incident(record, gpu_ids) for record in latest_first])


def _incident(record: Record, gpu_ids: Collection[str]) -> PastIncident:
    gpus = [gpu for gpu in record.named if not gpu_ids or gpu.ids.intersection(gpu_ids)]
    return PastIncident(
        cluster=record.cluster,
        node=record.node,
        pool=record.pool,
        incident=record.incident,
        faults=record.faults,
        planned=record.is_planned,
        in_storm=record.in_storm,
        opened_at=as_time(record.opened_at),
        ended_at=as_time(record.ended_at) if record.ended_at else None,
        steps={action: record.done[action] for action in _STEPS if action in record.done},
        outcome=text(record.outcome),
        ticket=record.ticket,
        model=record.model,
        driver=record.driver,
        gpus=[*map(_gpu, gpus)],
        readings=list(record.readings) if len(gpus) == len(record.named) else [],
        timeline=timeline([*record.timeline]),
    )


def _gpu(gpu: Suspect) -> PastGpu:
    return PastGpu.model_validate(gpu, from_attributes=True)


def as_sheet(history: IncidentHistory) -> Sheet:
    rows = [
        [
            moment(one.opened_at.timestamp()),
            f"{one.cluster}/{one.node}",
            ", ".join([*fault_names(one.faults), *_xids(one)]),
            ", ".join(gpu.name for gpu in one.gpus) if len(one.gpus) < 3 else str(len(one.gpus)),
            _steps(one),
            _result(one),
        ]
        for one in history.incidents
    ]
    return Sheet(["Began", "Node", "Faults", "GPUs", "Steps", "Result"], rows)


def as_evidence(history: IncidentHistory) -> str:
    """Plain text, for one GPU's history."""
    incidents = history.incidents[::-1]
    gpus = [gpu for one in incidents for gpu in one.gpus]
    nodes = counted(len({(one.cluster, one.node) for one in incidents}), "node")
    lines = _labelled(
        ("GPU", _each(gpu.name for gpu in gpus)),
        ("Serial number", _each(gpu.serial for gpu in gpus) or "not known"),
        ("Model", _each(one.model for one in incidents)),
        ("Record", f"{counted(len(incidents), 'incident')} in {nodes}"),
    )
    for number, one in enumerate(incidents, 1):
        is_shared = one.in_storm and "Many other nodes failed at the same time."
        lines += ["", f"Incident {number}"]
        lines += _labelled(
            ("Began", moment(one.opened_at.timestamp())),
            ("Ended", moment(one.ended_at.timestamp()) if one.ended_at else ""),
            ("Node", f"{one.cluster}/{one.node}"),
            ("Slot", _each(gpu.hardware for gpu in one.gpus)),
            ("Driver", one.driver),
            ("Faults", ", ".join([_each(f for gpu in one.gpus for f in gpu.faults), *_xids(one)])),
            ("Note", is_shared or "It was during planned work." * one.planned),
            ("Steps", _steps(one)),
            ("Result", _result(one)),
            *(("Reading", reading) for reading in one.readings),
        )
    return "\n".join(lines) + "\n"


def _labelled(*pairs: tuple[str, str]) -> list[str]:
    return [f"{label}: {one_line(value, 1000)}" for label, value in pairs if value]


def _each(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _xids(incident: PastIncident) -> list[str]:
    return [*dict.fromkeys(f"Xid {xid}" for gpu in incident.gpus for xid in gpu.xids)]


def _steps(incident: PastIncident) -> str:
    return ", ".join(counted(n, _STEPS[action]) for action, n in incident.steps.items()) or "none"


def _result(incident: PastIncident) -> str:
    result = (incident.outcome or "Over.") if incident.ended_at else "Still open."
    return f"{result} Ticket: {incident.ticket}" if incident.ticket else result
