"""Tickets wait here for the tracker, beside the other work: a broken tracker delays only them."""

from dataclasses import dataclass, field, replace

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence, Note
from nodeward.model.reasons import Reason
from nodeward.model.tickets import Event, Posted, TicketRef
from nodeward.policies.drain.jobs import Job
from nodeward.policies.drain.pods import Pod
from nodeward.policies.machine import Activity, ActivityEnded, Commands

TASK = "ticket"
_MOST_WAITING = 50
_SLOWEST_RETRY = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Findings:
    """What a remediation has found out about its node."""

    evidence: list[Evidence]
    bundles: list[DiagnosticBundle]
    # The jobs that a drain would end, or None if that is not known or no longer matters.
    jobs: list[Job] | None = None
    jobs_trouble: str = ""
    in_the_way: list[Pod] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class NodeReport:
    pool: str
    uid: str
    faults: list[Evidence]
    timeline: list[Note]
    findings: Findings
    closed: bool
    reads_tickets: bool


@dataclass(frozen=True, slots=True)
class Member:
    """One of the nodes that an alarm is about."""

    node: str
    faults: list[str]
    reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """One message to the tracker, as data. `views.tickets` writes its text."""

    event: Event
    key: str
    cluster: str
    # An alarm has no node, and is about `nodes`.
    node: str
    nodes: list[str]
    faults: list[str]
    at: float
    subject: Reason
    news: Reason
    report: NodeReport | None = None
    # An alarm lists its first few nodes, and counts the rest.
    members: list[Member] = field(default_factory=list)
    unlisted: int = 0


@dataclass(frozen=True, slots=True)
class PostInput:
    notice: Notice
    ref: TicketRef


POST = Activity("postTicket", PostInput, Posted, timeout=30 * MINUTE)


@dataclass(slots=True)
class Outbox:
    waiting: list[Notice] = field(default_factory=list)
    # Why the first of them has not been delivered, and how often that has happened.
    error: str = ""
    failures: int = 0
    refs: dict[str, TicketRef] = field(default_factory=dict)

    def ref(self, key: str) -> TicketRef:
        return self.refs.get(key, TicketRef())

    def add(self, notice: Notice) -> None:
        key = notice.key
        if notice.event == "closed" and self.error:
            # A ticket that could not be reopened no longer needs to be.
            self.waiting = [
                replace(n, event="updated") if (n.key, n.event) == (key, "reopened") else n
                for n in self.waiting
            ]
        if len(self.waiting) >= _MOST_WAITING:
            # Each message is complete, so a newer one may replace an update.
            first, *rest = self.waiting
            self.waiting = [first, *(n for n in rest if (n.key, n.event) != (key, "updated"))]
        self.waiting.append(notice)

    def undelivered(self) -> "Outbox":
        refs = {notice.key: self.ref(notice.key) for notice in self.waiting}
        return replace(self, refs=refs)

    def post_next(self, out: Commands) -> None:
        if self.waiting and out.is_free(TASK, "Try the tracker again"):
            notice = self.waiting[0]
            ref = self.ref(notice.key)
            # If the answer never comes, the next try must know that it may have been sent.
            self.refs[notice.key] = replace(ref, unsure_since=out.now)
            out.start(TASK, POST, PostInput(notice, ref), f"Ticket {notice.event}")

    def posted(self, out: Commands, ended: ActivityEnded) -> None:
        notice: Notice = ended.input.notice
        posted: Posted = ended.result or Posted(self.ref(notice.key), ended.error)
        self.error, self.refs[notice.key] = posted.error, posted.filing
        if posted.error:
            pause = min(2.0 ** min(self.failures, 10), _SLOWEST_RETRY)
            self.failures += 1
            out.delay(TASK, max(pause, posted.retry_after))
            return
        self.failures = 0
        del self.waiting[:1]
        # A node's ticket keeps its link for `show`. Alarms would pile up.
        if notice.event == "closed" and not notice.node:
            del self.refs[notice.key]
