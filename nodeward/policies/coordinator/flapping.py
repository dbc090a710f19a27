"""What is too short to be acted on, and keeps coming back, is a fault of its own."""

from itertools import islice

from nodeward.faults.catalog import FLAPPING, MONITOR_BROKEN
from nodeward.faults.hosts import KERNEL_FAULT
from nodeward.model.fields import DAY, MINUTE, format_duration
from nodeward.model.incidents import Evidence, OnlyReported
from nodeward.policies.coordinator.state import State

_REBOOT = "reboot"
_REBOOTS, _REBOOTS_WITHIN = 3, DAY
# Kernels crash alone. With this many other nodes, somebody is rebooting one after the other.
_OTHERS, _OTHERS_WITHIN = 2, 30 * MINUTE


def count_flap(state: State, node: str, fault: str, now: float) -> Evidence | None:
    """The fault has passed by itself. Returns `FaultFlapping` if it has done so too often."""
    pool = state.pool_of(node)
    is_planned = node in state.maintenance or (
        (known := state.incidents.get(node)) and known.planned
    )
    if not pool or fault == MONITOR_BROKEN or is_planned:
        return None
    spec, rule = pool.spec, pool.spec.flapping
    condition = spec.condition(fault)
    if not condition.enable_check or len(_count(state, node, fault, rule.within, now)) < rule.times:
        return None
    del state.histories[node].flaps[fault]
    summary = f"{fault} came and went {rule.times} times within {format_duration(rule.within)}"
    found = Evidence(f"flapping/{fault}", FLAPPING, now, now, now, summary=summary, latched=True)
    # A fault that the policy only reports must not lead to a drain by this way.
    found.only_reported = None if condition.acts else OnlyReported.FLAPS_OF_REPORTED
    return found


def count_reboot(state: State, node: str, now: float) -> Evidence | None:
    """The node has rebooted while it was in service, with no shutdown."""
    reboots = _count(state, node, _REBOOT, _REBOOTS_WITHIN, now)
    if len(reboots) < _REBOOTS or sum(_was_alone(state, node, at) for at in reboots) < _REBOOTS:
        return None
    del state.histories[node].flaps[_REBOOT]
    summary = f"it rebooted {_REBOOTS} times within a day, with no cordon and no shutdown"
    return Evidence("flapping/reboot", KERNEL_FAULT, now, now, now, summary=summary, latched=True)


def _count(state: State, node: str, what: str, within: float, now: float) -> list[float]:
    """Add this time to the recent ones, and return them."""
    flaps = state.history(node, now + within).flaps
    flaps[what] = [*(at for at in flaps.get(what, []) if at > now - within), now]
    return flaps[what]


def _was_alone(state: State, node: str, at: float) -> bool:
    others = (
        name
        for name, history in state.histories.items()
        if name != node
        and any(abs(then - at) <= _OTHERS_WITHIN for then in history.flaps.get(_REBOOT, ()))
    )
    return len([*islice(others, _OTHERS)]) < _OTHERS
