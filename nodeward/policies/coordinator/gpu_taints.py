"""When a taint on the faulty GPU may stand in for the node's cordon.

The node counts as cordoned all the same, so the budgets have room when it must be.
"""

from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.drain.one_gpu import gpus_named


def gpus_to_taint(found: Assessment) -> list[str]:
    """The names of the one GPU, or none if the node must be cordoned."""
    hold, progress = found.incident.hold, found.incident.progress
    scoped = found.spec.gpu_faults if found.spec else []
    if not scoped or isinstance(names := gpus_named(found.to_cordon, scoped), Reason):
        return []
    if not hold:
        return names
    if not (card := hold.tainted) or (progress and progress.needs_cordon):
        return []
    return [card.uuid] if all(map(card.is_named, names)) else []


def taint_is_not_enough(found: Assessment) -> bool:
    incident = found.incident
    if not (incident.hold and incident.hold.tainted) or incident.is_being_released:
        return False
    releasing = incident.progress and incident.progress.phase is Phase.RELEASING
    return not (releasing or incident.has_raised or gpus_to_taint(found))
