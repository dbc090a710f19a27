"""Faults that the Node object itself shows, put in the form of alerts."""

import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nodeward.faults.catalog import ALLOCATABLE_LOW, CATALOGUE, FEWER_THAN_PEERS, MONITOR_BROKEN
from nodeward.faults.conditions import (
    CHECKS_DONE,
    NPD,
    SOURCES,
    read_condition,
    unchecked_types,
    why_unknown,
)
from nodeward.faults.gpus import DEVICE_LOST, NEEDS_RESET
from nodeward.faults.health import FailedCheck, expected_gpus, lacks
from nodeward.faults.peers import fewer_than_peers
from nodeward.model.incidents import Repair
from nodeward.model.nodes import Gpus, Node
from nodeward.model.wording import one_line
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import expressions_of

_MOST_CONDITIONS = 64
_ON_THE_NODE = "node/"
# The coordinator gives these two their times.
SHORTAGE, OUTAGE = f"{_ON_THE_NODE}allocatable", f"{_ON_THE_NODE}Ready/outage"


def is_node_fault(key: str) -> bool:
    return key.startswith(_ON_THE_NODE)


def condition_of(key: str) -> str:
    """The type of the condition that this evidence came from, or nothing."""
    return key.split("/")[1] if is_node_fault(key) and not key.startswith(SHORTAGE) else ""


def node_faults_of(
    node: Node, spec: Spec, before: Sequence[Alert] = (), of_peers: Mapping[str, int] | None = None
) -> Iterator[Alert]:
    """One with no fault is only listed. `before` is what the node showed at its last change."""
    known = {found.key: found for found in before}
    unchecked = unchecked_types(node.conditions)
    for condition in node.conditions[:_MOST_CONDITIONS]:
        name = re.sub(r"\W", "_", condition.type[:100])
        group, began = f"{_ON_THE_NODE}{name}/", f".{round(condition.since):x}"
        earlier = [alert for key, alert in known.items() if key.startswith(group)]
        if condition.type in unchecked and condition.status == "False":
            yield from earlier
        elif condition.status not in ("True", "False"):
            # A check that hangs, as it does on a lost GPU, has not seen the fault go.
            yield from (alert for alert in earlier if alert.fault not in ("", MONITOR_BROKEN))
        # EKS and NVSentinel add each new error to a condition, and leave its time as it was.
        was_bad = any(alert.key.endswith(began) for alert in earlier)
        since = max(condition.since, condition.heard) if was_bad else condition.since
        age = max(0.0, condition.heard - since) if since else 0.0
        for found in read_condition(condition, spec.condition_sources, spec.xid_overrides):
            if found.fault and not spec.condition(found.fault).enable_check:
                continue
            # Only a policy that acts on such requests lets them change another type's remedy.
            is_heeded = found.fault == NEEDS_RESET or spec.condition(NEEDS_RESET).acts
            needs_reboot = found.needs_reboot and is_heeded
            what = f"{found.fault} {found.xid} {found.gpu}" + " reboot" * needs_reboot
            series = zlib.crc32(f"{node.name} {what}".encode())
            key = f"{group}{series:x}{began}"
            # A monitor may reword its message every minute, which is not a new fault.
            yield known.get(key) or Alert(
                key,
                found.fault,
                node.name,
                since,
                True,
                found.gpu,
                found.xid,
                found.summary,
                age=age,
                needs_reboot=needs_reboot,
                reset_is_enough=found.reset_is_enough,
                disk=found.disk,
            )
    plugin_is_off = node.labels.get("nvidia.com/gpu.deploy.device-plugin", "true") != "true"
    in_flux = node.hands_off or node.coming_or_going or plugin_is_off or not node.ready
    if not in_flux and (shortage := _shortage(node, spec, of_peers or {})):
        yield shortage


def _shortage(node: Node, spec: Spec, of_peers: Mapping[str, int]) -> Alert | None:
    whole = expected_gpus(node.whole_gpus, spec.verify.gpus, lost=True)
    if whole and (short := lacks(node.usable_gpus, whole.resources)):
        is_loss = spec.takes_shortage_for_loss and _is_loss(node, whole)
        found = Alert(
            SHORTAGE, DEVICE_LOST if is_loss else ALLOCATABLE_LOW, node.name, 0.0, summary=short
        )
        return found if spec.condition(ALLOCATABLE_LOW).enable_check else None
    heeds_peers = spec.verify.gpus is None and spec.condition(FEWER_THAN_PEERS).enable_check
    if heeds_peers and (short := fewer_than_peers(node, of_peers)):
        return Alert(SHORTAGE, FEWER_THAN_PEERS, node.name, 0.0, summary=short)
    return None


def _is_loss(node: Node, whole: Gpus) -> bool:
    """With half or fewer, the plugin is missing, or the node is built or sliced otherwise."""
    counts = ((node.usable_gpus.get(name, 0), count) for name, count in whole.resources.items())
    has_most = all(2 * usable > count for usable, count in counts)
    is_marked = whole.some_unhealthy and any(node.usable_gpus.values())
    return node.shape.settled and (has_most or is_marked)


def outage_of(node: Node) -> str:
    """What its Ready condition says, if that is not True and nobody has meant it to be so."""
    if node.ready or node.joining or node.coming_or_going or node.hands_off:
        return ""
    ready = (one for one in node.conditions if one.type == "Ready")
    return next(
        (one_line(f"Ready is {one.status}: {one.message}".rstrip(": ")) for one in ready), ""
    )


@dataclass(frozen=True, slots=True)
class Heeded:
    """The conditions that a policy reads, and the faults that keep a node out of service."""

    sources: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    # The PromQL of the policy's own types.
    exprs: dict[str, str] = field(default_factory=dict)


def heeded_by(spec: Spec) -> Heeded:
    faults = [fault for fault in CATALOGUE if spec.condition(fault).acts]
    faults += [MONITOR_BROKEN] * spec.condition(MONITOR_BROKEN).enable_check
    return Heeded([*spec.condition_sources], faults, expressions_of(spec.conditions.values()))


def still_shown(
    node: Node,
    raised_by: Collection[str],
    faults: Collection[str],
    heeded: Heeded,
    repair: Repair,
    xids: dict[int, str],
    *,
    every_xid: bool,
) -> FailedCheck | None:
    """Why the node's conditions do not show it healthy, or None if they do.

    A condition keeps its Xid until the next boot. Without `every_xid`, a new one is left to the
    coordinator, which knows the old ones.
    """
    # Ready's time is by the node's own clock, which may be slow.
    booted = min(repair.at, node.ready_since or repair.at) if repair.rebooted else 0.0
    if NPD in heeded.sources and unchecked_types(node.conditions, booted):
        return FailedCheck(f"the GPU problem detector has yet to set {CHECKS_DONE}", unknown=True)
    for condition in node.conditions[:_MOST_CONDITIONS]:
        raised = condition.type in raised_by
        if raised and condition.status not in ("True", "False"):
            return FailedCheck(why_unknown(condition).rstrip("."), unknown=True)
        for found in read_condition(condition, SOURCES if raised else heeded.sources, xids):
            if found.fault == MONITOR_BROKEN and (raised or found.fault in heeded.faults):
                return FailedCheck(found.summary.rstrip("."), unknown=True)
            if found.xid and not every_xid:
                continue
            if found.fault in faults:
                silent = 0 < condition.heard < (booted or repair.at)
                since = ", and its monitor has been silent since before the repair" * silent
                return FailedCheck(
                    f"the condition {condition.type} still shows {found.fault}{since}", silent
                )
            if found.fault in heeded.faults:
                # Another fault is no ground for a harsher remedy for these.
                shows = f"the condition {condition.type} shows {found.fault}"
                return FailedCheck(shows, unknown=True)
    return None
