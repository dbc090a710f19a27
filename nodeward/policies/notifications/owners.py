"""Why a node is drained, as far as the owners of its jobs may know."""

from collections.abc import Collection

from nodeward.model.planned import PLANNED, WORK_FAILED, Work
from nodeward.model.reasons import Reason


def cause_for_owners(faults: Collection[str], work: Work | None = None) -> Reason:
    """It has no text that a person or an alert wrote, which could name another tenant's job."""
    if real := sorted({*faults} - PLANNED - {WORK_FAILED}):
        return Reason("DrainedForFault", faults=real)
    if not work:
        return Reason("DrainedForWork", work=sorted(faults))
    start = Reason("ProviderStartsAt", until=work.deadline) if work.deadline else None
    return Reason("DrainedForWork", start, work=f"{work.kind} {work.name}".strip())
