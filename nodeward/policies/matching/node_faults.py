"""Faults that the Node object itself shows, put in the form of alerts."""

import zlib
from collections.abc import Collection, Iterator, Sequence

from nodeward.faults.catalog import ALLOCATABLE_LOW, MONITOR_BROKEN
from nodeward.faults.conditions import read_condition
from nodeward.faults.health import FailedCheck, expected_gpus, lacks
from nodeward.model.incidents import Repair
from nodeward.model.nodes import Node
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec

_ON_THE_NODE = "node/"
# A shortage has no time of its own, so the coordinator gives it one.
SHORTAGE = f"{_ON_THE_NODE}allocatable"


def is_node_fault(key: str) -> bool:
    return key.startswith(_ON_THE_NODE)


def condition_of(key: str) -> str:
    """The type of the condition that this evidence came from, or nothing."""
    return key.split("/")[1] if is_node_fault(key) and not key.startswith(SHORTAGE) else ""


def node_faults_of(node: Node, spec: Spec, before: Sequence[Alert] = ()) -> Iterator[Alert]:
    """One with no fault is only listed. `before` is what the node showed at its last change."""
    known = {found.key: found for found in before}
    for condition in node.conditions:
        group, began = f"{_ON_THE_NODE}{condition.type}/", f".{round(condition.since):x}"
        # EKS and NVSentinel add each new error to a condition, and leave its time as it was.
        was_bad = any(key.startswith(group) and key.endswith(began) for key in known)
        since = max(condition.since, condition.heard) if was_bad else condition.since
        for found in read_condition(condition, spec.condition_sources, spec.xid_overrides):
            if found.fault and not spec.condition(found.fault).enable_check:
                continue
            series = zlib.crc32(f"{node.name} {found.fault} {found.xid} {found.gpu}".encode())
            key = f"{group}{series:x}{began}"
            # A monitor may reword its message every minute, which is not a new fault.
            yield known.get(key) or Alert(
                key, found.fault, node.name, since, True, found.gpu, found.xid, found.summary
            )
    plugin_is_off = node.labels.get("nvidia.com/gpu.deploy.device-plugin", "true") != "true"
    in_flux = node.hands_off or plugin_is_off or not node.ready
    if not in_flux and spec.condition(ALLOCATABLE_LOW).enable_check:
        whole = expected_gpus(node.whole_gpus, spec.verify.gpus)
        if whole and (short := lacks(node.usable_gpus, whole.resources)):
            yield Alert(SHORTAGE, ALLOCATABLE_LOW, node.name, 0.0, summary=short)


def still_shown(
    node: Node,
    types: Collection[str],
    faults: Collection[str],
    repair: Repair,
    xids: dict[int, str],
) -> FailedCheck | None:
    """Why the conditions that raised the faults do not show them gone, or None if they do."""
    for condition in (condition for condition in node.conditions if condition.type in types):
        for found in read_condition(condition, xids=xids):
            if found.fault == MONITOR_BROKEN:
                return FailedCheck(found.summary.rstrip("."), unknown=True)
            # Like the Xid gauge, a condition keeps its code until the next boot.
            is_old = found.xid and not repair.rebooted and condition.since <= repair.at
            if found.fault in faults and not is_old:
                silent = 0 < condition.heard < repair.at
                since = ", and its monitor has been silent since before the repair" * silent
                return FailedCheck(
                    f"the condition {condition.type} still shows {found.fault}{since}", silent
                )
    return None
