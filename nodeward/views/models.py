"""What people are shown. The HTTP API, the commands, the fleet page and the chat all read these."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import BaseModel, ConfigDict, with_config
from pydantic.alias_generators import to_camel

from nodeward.model.incidents import Note, Phase, Verb
from nodeward.model.rollouts import Phase as RolloutPhase
from nodeward.model.wording import as_time
from nodeward.views.sentences import text


class View(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class Gauge(View):
    used: int
    limit: int


class BlindView(View):
    """Why faults may be missed. `reason` is a stable code, and `message` says what to do."""

    reason: str
    title: str
    message: str


class PoolView(View):
    cluster: str
    name: str
    nodes: int
    budgets: dict[str, Gauge]
    paused: str | None
    breaker: str | None
    dry_run: bool
    # Names the pause or trip that a resume would lift. A resume that cites it lifts no later one.
    stop: str | None = None
    # The stop is a pause of every pool, which only a resume of all of them lifts.
    stopped_with_all: bool = False
    stopped_checks: list[str] = []
    blind: list[BlindView] = []
    # What the caller's role allows here, whether or not it applies now.
    may: list[str] = []


class ApprovalView(View):
    id: str
    step: str
    expires: datetime


# A storm has thousands of these in each status, and a model would take three times the memory.
@with_config(View.model_config)
@dataclass(slots=True, kw_only=True)
class IncidentView:
    cluster: str
    node: str
    id: str
    pool: str | None
    faults: list[str]
    phase: Phase
    waiting_for: str | None
    # A stable code for what `waiting_for` says.
    reason: str
    since: datetime
    cordoned: bool
    ticket: str | None = None
    ticket_url: str | None = None
    ticket_error: str | None = None
    approval: ApprovalView | None = None
    # The buttons that apply now, and that the caller's role allows.
    actions: list[Verb] = field(default_factory=list)
    # Changes with each person's command. A command that cites it yields to one that came first.
    turn: int = 0
    # It is out, or about to be, for planned work and not for a fault.
    planned: bool = False
    # It is Ready, and not cordoned.
    takes_jobs: bool = False
    ticket_open: bool = False
    # For the buttons: the steps that `retry` would take, and the fault to give to `heal`.
    retry_steps: tuple[str, ...] = ()
    fault_to_heal: str | None = None
    # It waits until its pool is resumed.
    awaits_resume: bool = False


class Chapter(View):
    """Lines of plain text under a heading, such as the jobs at stake or the node's past."""

    heading: str
    lines: list[str]


class UnmatchedView(View):
    alert: str
    since: datetime
    reason: str


class MaintenanceView(View):
    """A node whose faults are not acted on. One that is taken out has no `until`."""

    cluster: str
    node: str
    until: datetime | None
    by: str
    reason: str


class RolloutSummary(View):
    cluster: str
    name: str
    id: str
    phase: RolloutPhase
    by: str
    reason: str
    runbook: str
    since: datetime
    # Why it is paused or over, or what it waits for.
    waiting_for: str | None
    # How many nodes are pending, active, done, failed and skipped.
    counts: dict[str, int]


class RolloutView(RolloutSummary):
    pending: list[str]
    active: list[str]
    done: list[str]
    failed: list[str]
    # Deleted, or released by a person, before their turn was over.
    skipped: list[str]
    # What each active node is doing.
    steps: dict[str, str]


class RolloutPlan(View):
    cluster: str
    name: str
    # The nodes in the order of their turns. The first is the canary.
    racks: list[list[str]]
    at_once: int
    minutes: int
    # All of it in sentences, with the jobs at stake.
    chapters: list[Chapter]


class Status(View):
    pools: list[PoolView] = []
    # The top-level limits. It is empty unless every cluster is shown whole.
    fleet_budgets: dict[str, Gauge] = {}
    incidents: list[IncidentView] = []
    # How many incidents match the filters, and how many of those come before the ones listed.
    total: int = 0
    offset: int = 0
    # All open incidents of these clusters, whatever the other filters. The second is by cluster.
    counts: dict[Phase, int] = {}
    nodes_by_phase: dict[str, dict[Phase, list[str]]] = {}
    rollouts: list[RolloutSummary] = []
    maintenance: list[MaintenanceView] = []
    unmatched: list[UnmatchedView] = []
    warnings: list[str] = []
    # The clusters whose incidents are missing or out of date. A warning says why.
    incomplete: list[str] = []


class Coverage(View):
    """Whether a sample of a pool's nodes could show one type of fault."""

    cluster: str
    pool: str
    fault: str
    # Its runbook, or "reported" or "ignored".
    policy: str
    sampled: int
    shown_on: int
    # By source, such as "readings" or "conditions": on how many of the nodes.
    shown_by: dict[str, int]
    turn_on: str | None


class EvidenceView(View):
    fault: str
    since: datetime
    gpu: str | None
    xid: str | None
    summary: str | None
    by: str | None
    hardware: str | None = None


class TimelineEntry(View):
    at: datetime
    text: str


class TicketView(View):
    key: str
    open: bool
    title: str
    body: str
    url: str | None = None


class JobView(View):
    name: str
    # What it has on this node, with the names of the first few pods.
    pods: int
    pod_names: list[str]
    gpus: int
    # What its whole gang holds, here and elsewhere.
    gang_gpus: int
    gang_nodes: int
    broken: bool
    may_finish_until: datetime | None


class GpuView(View):
    # Its UUID, or else what the alert called it.
    id: str
    index: str | None
    pci: str | None
    model: str | None
    serial: str | None
    # The incident's evidence names it.
    suspect: bool


class HardwareView(View):
    model: str | None
    driver: str | None
    provider_id: str | None
    xids: list[int]
    gpus: list[GpuView]


class NodeView(View):
    cluster: str
    node: str
    incident: IncidentView | None = None
    maintenance: MaintenanceView | None = None
    evidence: list[EvidenceView] = []
    next_steps: list[str] = []
    timeline: list[TimelineEntry] = []
    ticket: TicketView | None = None
    # The jobs that a drain would end. None: they were not listed, or the node is drained.
    jobs: list[JobView] | None = None
    hardware: HardwareView | None = None
    chapters: list[Chapter] = []
    workflow_url: str | None = None
    # What the caller's role allows here, whether or not it applies now.
    may: list[str] = []


class Reply(View):
    """The answer to a command, for one node or pool."""

    cluster: str
    subject: str
    accepted: bool
    message: str


def timeline(notes: list[Note]) -> list[TimelineEntry]:
    in_order = sorted(notes, key=lambda note: note.at)
    return [TimelineEntry(at=as_time(note.at), text=text(note.reason)) for note in in_order]
