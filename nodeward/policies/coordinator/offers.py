"""What a card says that a node waits for, and the buttons that go with those words.

A card offers the commands that its text names.
"""

from collections.abc import Iterator

from nodeward.faults.catalog import NOT_READY
from nodeward.model.incidents import Phase, Verb
from nodeward.model.planned import PLANNED, WORK_FAILED
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.commands import is_with_a_person
from nodeward.policies.coordinator.incident import Incident

# A test compares these with the commands in each reason's wording.
NAMED = {
    "AwaitingApproval": [Verb.APPROVE, Verb.DENY],
    "AwaitingPerson": [Verb.REPAIRED, Verb.RETRY],
    "RepairDidNotHelp": [Verb.REPAIRED, Verb.RETRY],
    "Aborted": [Verb.REPAIRED, Verb.RETRY],
    "AbortedAndUncordoned": [Verb.RETRY, Verb.RELEASE],
    "VerificationStuck": [Verb.REPAIRED, Verb.RETRY, Verb.HEAL],
    "TakeOutStuck": [Verb.BRING_BACK, Verb.RETRY],
    "IsTakenOut": [Verb.BRING_BACK],
    "BeingTakenOut": [Verb.BRING_BACK],
    "OutsideMaintenanceWindow": [Verb.GO_NOW],
    "MayAbort": [Verb.ABORT],
    "CheckAwaitsJobs": [Verb.RELEASE],
    **{code: [Verb.RETRY] for code in ("AwaitingRetry", "CordonNotApproved", "ActionInDoubt")},
    **{
        code: [Verb.REPAIRED]
        for code in ("AwaitingParts", "FaultCleared", "GroupBreakerTripped", "HoldNotAdopted")
    },
    **{
        code: [Verb.HEAL]
        for code in (
            *("OnlyReported", "FiringAfterRelease", "CordonedByOthers"),
            *("SeveralNotReady", "PrometheusDown"),
        )
    },
}
NAME_A_RESUME = (
    "AllPaused",
    "PoolPaused",
    "BreakerTripped",
    "FleetStaysTripped",
    "AwaitingStoppedCheck",
)
_NOTHING_TO_ABORT = (Phase.REPORTED, Phase.DRY_RUN, Phase.RELEASING)


def offer(
    incident: Incident, reason: Reason | None, now: float
) -> tuple[Reason | None, list[Verb]]:
    if asked := incident.open_approval(now):
        if Verb.APPROVE not in named(reason):
            reason = asked.waiting_for(incident.node, reason)
        return reason, named(reason)
    if incident.commands:
        return Reason("CommandPending") if named(reason) else reason, []
    if Verb.APPROVE in named(reason):
        reason = Reason("ApprovalIsOver")
    if is_with_a_person(incident):
        reason = _with_way_on(incident, reason)
        return reason, named(reason)
    if incident.taken_out:
        is_named = Verb.BRING_BACK in named(reason)
        reason = reason if is_named else Reason("BeingTakenOut", reason, node=incident.node)
    elif incident.phase not in _NOTHING_TO_ABORT:
        cause = reason or Reason("InPhase", phase=incident.phase)
        return Reason("MayAbort", cause), [*named(reason), Verb.ABORT]
    return reason, named(reason)


def named(reason: Reason | None) -> list[Verb]:
    return [*dict.fromkeys(verb for one in _chain(reason) for verb in NAMED.get(one.code, ()))]


def names_a_resume(reason: Reason | None) -> bool:
    return any(one.code in NAME_A_RESUME for one in _chain(reason))


def fault_to_heal(reason: Reason | None) -> str | None:
    """The fault that the text proposes a heal for."""
    for one in _chain(reason):
        if Verb.HEAL in NAMED.get(one.code, ()):
            faults = one.params.get("faults") or [NOT_READY]
            return str(one.params.get("fault") or faults[0])
    return None


def _chain(reason: Reason | None) -> Iterator[Reason]:
    while reason:
        yield reason
        reason = reason.cause


def _with_way_on(incident: Incident, reason: Reason | None) -> Reason:
    """Name only the commands that would change something, and always at least one."""
    node, progress, trouble = incident.node, incident.progress, reason
    match reason:
        case Reason("TicketNotDone"):
            return reason.caused_by(_with_way_on(incident, reason.cause))
        case Reason("AbortedAndUncordoned" | "CordonNotApproved"):
            return reason
        case Reason("AwaitingPerson" | "TakeOutStuck"):
            trouble = reason.cause
        case Reason("Aborted"):
            trouble = Reason("AbortedBy", **reason.params)
    if incident.taken_out:
        return Reason("TakeOutStuck", trouble, node=node)
    if not incident.hold:
        return Reason("AwaitingRetry", trouble, node=node)
    if progress and not incident.aborted_by:
        if progress.for_parts or progress.stuck[:1] == [Step.AWAIT_PERSON]:
            return Reason("AwaitingParts", trouble, node=node)
        faults = [fault for fault in incident.faults if fault not in (*PLANNED, WORK_FAILED)]
        if faults and progress.stuck[:1] == [Step.VERIFY]:
            return Reason("VerificationStuck", trouble, node=node, fault=faults[0])
        has_failed = trouble and trouble.code in ("VerificationFailed", "StillFiring")
        if has_failed and progress.stuck[:1] not in ([], [Step.VERIFY]):
            return Reason("RepairDidNotHelp", trouble, node=node, steps=[*progress.stuck])
    is_usual = reason and reason.code in ("Aborted", "AwaitingPerson")
    return reason if reason and is_usual else Reason("AwaitingPerson", trouble, node=node)
