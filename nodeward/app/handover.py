"""`nodeward handover`: leaves the fleet fit for people to look after. It needs no Temporal."""

import time
from collections.abc import Awaitable
from datetime import datetime
from typing import TypeVar

from nodeward.activities.parallel import in_parallel
from nodeward.adapters.power.power_cuts import CutsPower
from nodeward.adapters.registry import Adapters, open_adapters, open_services
from nodeward.adapters.schedulers.base import list_nodes
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.adapters.tickets.base import Tracker
from nodeward.app.audit import as_line
from nodeward.config.models import Config
from nodeward.errors import NodewardError
from nodeward.model.audit import Action, Entry
from nodeward.model.nodes import Hold, Node
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.tickets import ticket_key
from nodeward.model.wording import as_time, one_line
from nodeward.views.models import View

Answer = TypeVar("Answer")


class HeldNode(View):
    cluster: str
    node: str
    faults: list[str]
    since: datetime
    cordoned: bool
    # A reboot, a power cycle or a replacement has been sent, and no new boot has followed.
    may_still_reboot: bool
    # The key that its ticket has if there is one, and what the tracker calls it.
    ticket_key: str
    ticket: str | None = None
    ticket_url: str | None = None


class Handover(View):
    by: str
    reason: str
    undone: list[str] = []
    held: list[HeldNode] = []
    problems: list[str] = []

    async def attempt(self, subject: str, work: Awaitable[Answer]) -> Answer | None:
        """One thing that fails must not keep the rest from being undone."""
        try:
            return await work
        except NodewardError as error:
            self.problems.append(f"{subject}: {error}")
            return None


async def hand_over(config: Config, by: str, why: str = "") -> Handover:
    handover = Handover(by=one_line(by), reason=one_line(why, 500))
    _record(handover, config)

    async def one_cluster(index: int, tracker: Tracker | None) -> None:
        async with open_adapters(config, config.clusters[index]) as adapters:
            await _hand_over_cluster(handover, adapters, tracker)

    async with open_services(config) as services:
        for index, cluster in enumerate(config.clusters):
            await handover.attempt(cluster.name, one_cluster(index, services.tracker))
        for silences in dict.fromkeys(services.silences.values()):
            ended = await handover.attempt("alertmanager", silences.remove_all())
            handover.undone += [f"ended the silence of {silence}" for silence in ended or []]
    handover.held.sort(key=lambda held: (held.cluster, held.node))
    return handover


def _record(handover: Handover, config: Config) -> None:
    """With no `auditLog`, the command's own output is the record."""
    if not config.audit_log:
        return
    reason = Reason("HandedOverBy", by=handover.by).with_why(handover.reason)
    entries = (
        Entry(time.time(), cluster.name, Action.COMMAND, reason, handover.by)
        for cluster in config.clusters
    )
    try:
        with config.audit_log.open("a") as file:
            file.writelines(f"{as_line(entry)}\n" for entry in entries)
    except OSError as error:
        handover.problems.append(f"auditLog: {config.audit_log}: {error.strerror}")


async def _hand_over_cluster(
    handover: Handover, adapters: Adapters, tracker: Tracker | None
) -> None:
    nodes, gangs = await list_nodes(adapters.scheduler), extras_of(adapters.scheduler).gangs
    for incident in sorted(dict(gangs.suspended())) if gangs else ():
        if gangs and (
            names := await handover.attempt(adapters.cluster, gangs.reactivate(incident))
        ):
            handover.undone += [
                f"{adapters.cluster}: reactivated Workload {name}" for name in names
            ]

    async def one(node: Node) -> None:
        await _undo(handover, adapters, node)
        if node.hold:
            handover.held.append(
                await _describe(handover, adapters.cluster, node, node.hold, tracker)
            )

    marked = [node for node in nodes if node.hold or node.stand_down or node.tainted_gpus]
    await in_parallel(marked, one, at_once=4)


async def _undo(handover: Handover, adapters: Adapters, node: Node) -> None:
    subject = f"{adapters.cluster}/{node.name}"
    if isinstance(power := adapters.drivers.get(Step.POWER_CYCLE), CutsPower):
        was_off = await handover.attempt(f"{subject} may be off", power.restore_power(node))
        handover.undone += [f"{subject}: powered it on again"] if was_off else []
    if node.reboot_intent:
        await handover.attempt(subject, adapters.drivers[Step.REBOOT].withdraw(node.name))
    if operations := extras_of(adapters.scheduler).operations:
        done = await handover.attempt(subject, operations.clean_up(node.name)) or []
        if await handover.attempt(subject, operations.unshield(node.name)):
            done.append("restored the autoscalers' annotations and the taints")
        handover.undone += [f"{subject}: {text}" for text in done]


async def _describe(
    handover: Handover, cluster: str, node: Node, hold: Hold, tracker: Tracker | None
) -> HeldNode:
    key = ticket_key(cluster, node.name, hold.incident)
    filing = await handover.attempt(f"ticket {key}", tracker.locate(key)) if tracker else None
    return HeldNode(
        cluster=cluster,
        node=node.name,
        faults=hold.faults,
        since=as_time(hold.since),
        cordoned=node.cordoned or node.only_taints,
        may_still_reboot=bool(
            node.reboot_intent and node.boot_id in ("", node.reboot_intent.boot_id)
        ),
        ticket_key=key,
        ticket=filing.ref or None if filing else None,
        ticket_url=filing.url or None if filing else None,
    )
