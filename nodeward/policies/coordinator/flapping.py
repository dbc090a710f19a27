"""What is too short to be acted on, and keeps coming back, is a fault of its own."""

from nodeward.faults.catalog import FLAPPING, MONITOR_BROKEN
from nodeward.faults.hosts import KERNEL_FAULT
from nodeward.model.fields import DAY, format_duration
from nodeward.model.incidents import Evidence
from nodeward.policies.coordinator.state import State

_REBOOTS, _REBOOTS_WITHIN = 3, DAY


def count_flap(state: State, node: str, fault: str, now: float) -> Evidence | None:
    """The fault has passed by itself. Returns `FaultFlapping` if it has done so too often."""
    pool = state.pool_of(node)
    is_planned = node in state.maintenance or (
        (known := state.incidents.get(node)) and known.planned
    )
    if not pool or fault == MONITOR_BROKEN or is_planned:
        return None
    spec, rule = pool.spec, pool.spec.flapping
    # A fault that the policy only reports must not lead to a drain by this way.
    if not spec.condition(fault).acts and spec.condition(FLAPPING).acts:
        return None
    if not _is_too_often(state, node, fault, rule.times, rule.within, now):
        return None
    summary = f"{fault} came and went {rule.times} times within {format_duration(rule.within)}"
    return Evidence(f"flapping/{fault}", FLAPPING, now, now, now, summary=summary, latched=True)


def count_reboot(state: State, node: str, now: float) -> Evidence | None:
    """The node has rebooted while it was in service, with no shutdown."""
    if not _is_too_often(state, node, "reboot", _REBOOTS, _REBOOTS_WITHIN, now):
        return None
    summary = f"it rebooted {_REBOOTS} times within a day, with no cordon and no shutdown"
    return Evidence("flapping/reboot", KERNEL_FAULT, now, now, now, summary=summary, latched=True)


def _is_too_often(
    state: State, node: str, what: str, times: int, within: float, now: float
) -> bool:
    flaps = state.history(node, now + within).flaps
    recent = [*(at for at in flaps.pop(what, []) if at > now - within), now]
    if len(recent) < times:
        flaps[what] = recent
    return len(recent) >= times
