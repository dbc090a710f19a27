"""One look at a node during verification: what fails, or else what was checked."""

from nodeward.faults.catalog import ALLOCATABLE_LOW, FAULTS, FEWER_THAN_PEERS, NOT_READY
from nodeward.faults.conditions import SOURCES, can_show_fault
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.health import FailedCheck, unfit
from nodeward.faults.host_readings import NO_READINGS, HostReadings
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.faults.readings import Readings
from nodeward.model.fields import format_duration
from nodeward.model.nodes import Node
from nodeward.model.planned import PLANNED
from nodeward.model.wording import counted, listing
from nodeward.policies.matching.node_faults import still_shown
from nodeward.policies.remediation.activities import VerifyInput


def other_host_faults(asked: VerifyInput) -> list[str]:
    """The alert for a port is quiet after a boot. That of any other part keeps the node out."""
    is_heeded = RDMA_LINK_DOWN in asked.heeded.faults and RDMA_LINK_DOWN not in asked.faults
    return [RDMA_LINK_DOWN] if is_heeded and asked.repair.rebooted else []


def failed_check(
    asked: VerifyInput, node: Node, readings: Readings | None, host: HostReadings = NO_READINGS
) -> FailedCheck | None:
    # A technician may have rebooted it too.
    booted = asked.repair.rebooted or asked.first_boot not in ("", node.boot_id)
    failed = unfit(node, asked.gpus) or still_shown(
        node,
        asked.conditions,
        asked.faults,
        asked.heeded,
        asked.repair,
        asked.xids,
        every_xid=booted or asked.plugin_restarted,
    )
    if failed or not readings:
        return failed
    cards = asked.gpus.cards if asked.gpus else 0
    if failed := readings.failed_check(asked.faults, cards, asked.seen_otherwise):
        return failed
    if failed := host.failed_check(asked.faults, asked.seen_otherwise):
        return failed
    for fault in asked.heeded.faults:
        if fault not in asked.faults and (reading := readings.shows(fault) or host.shows(fault)):
            # Another fault is no ground for a harsher remedy for these.
            return FailedCheck(f"{fault} shows: {reading}", unknown=True)
    if other_host_faults(asked) and (port := host.port_not_back()):
        return FailedCheck(f"the port {port} was active, and is not yet again", unknown=True)
    # The plugin's count proves nothing, so the GPUs themselves must report.
    return readings.failed_check([], cards) if asked.plugin_restarted else None


def checked(
    asked: VerifyInput, node: Node, readings: Readings | None, host: HostReadings = NO_READINGS
) -> str:
    """What a node that has passed was checked for, and what it was not."""
    counts = (asked.gpus.resources | asked.gpus.rdma).items() if asked.gpus else ()
    offers = ", ".join(["Ready", *(f"{count} {resource}" for resource, count in counts)])
    said = [f"Verified for {format_duration(asked.stable_for)}: {offers}"]
    conditions = [
        one.type
        for one in node.conditions
        if can_show_fault(
            one.type, SOURCES if one.type in asked.conditions else asked.heeded.sources
        )
    ]
    if conditions:
        said.append(f"No new fault shows in the conditions {listing(conditions)}")
    if not readings:
        return ". ".join(
            [*said, "No Prometheus is configured, so this is the scheduler's view alone."]
        )
    faults = asked.faults if readings.cards else []
    gone = [fault for fault in faults if readings.show_gone(fault)]
    by_xid = [fault for fault in faults if fault in FAULTS and FAULTS[fault].xids]
    if readings.cards:
        said.append(f"Prometheus has fresh readings of {counted(readings.cards, 'GPU')}")
    if gone:
        said.append(f"They show {listing(gone)} gone")
    if by_xid:
        said.append(f"They show no new Xid for {listing(by_xid)}")
    by_host = {fault: metrics for fault in asked.faults if (metrics := host.checked(fault))}
    for fault, metrics in by_host.items():
        said.append(f"Fresh readings of {listing(metrics)} show {fault} gone")
    by_the_node = DEVICE_LOST, ALLOCATABLE_LOW, FEWER_THAN_PEERS, NOT_READY
    if unread := sorted({*asked.faults} - {*gone, *by_xid, *by_host, *by_the_node, *PLANNED}):
        said.append(f"No reading was checked for {listing(unread)}")
    return ". ".join(said) + "."
