"""Closing a node's ticket as done is a person's word that the node is repaired."""

from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from nodeward.activities.coordination import CoordinationActivities
from nodeward.activities.tickets import WATCH_BEAT, TicketActivities, Watch
from nodeward.model.incidents import Verb
from nodeward.policies.coordinator.commands import Request
from nodeward.policies.remediation import tickets
from nodeward.policies.remediation.state import RemediationState
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING, abandon


async def watch_ticket(case: RemediationState) -> NoReturn:
    while True:
        await workflow.wait_condition(lambda: tickets.is_worth_watching(case))
        if case.ticket_closed_by:
            await _report_repair(case)
        else:
            await _watch(case)


async def _watch(case: RemediationState) -> None:
    asked = Watch(case.filing.ref, case.standing, case.tracker_trouble)
    handle = workflow.start_activity_method(
        TicketActivities.watch,
        asked,
        start_to_close_timeout=timedelta(days=365),
        heartbeat_timeout=timedelta(seconds=3 * WATCH_BEAT),
        retry_policy=KEEP_TRYING,
        summary="Watch for the ticket to be closed",
    )

    def is_outdated() -> bool:
        same = (case.filing.ref, case.standing) == (asked.ref, asked.known)
        return not (same and tickets.is_worth_watching(case))

    await workflow.wait_condition(lambda: handle.done() or is_outdated())
    if is_outdated():
        abandon(handle)
        return
    seen = handle.result()
    case.tracker_trouble = seen.trouble
    case.ticket_seen_at = max(case.ticket_seen_at, seen.unchanged_at)
    if seen.standing.state != case.standing.state:
        tickets.hear(case, seen.standing, workflow.time())


async def _report_repair(case: RemediationState) -> None:
    assignment = case.assignment
    await workflow.execute_activity_method(
        CoordinationActivities.pass_on,
        Request(
            Verb.REPAIRED, [assignment.node], case.ticket_closed_by, incident=assignment.incident
        ),
        start_to_close_timeout=timedelta(minutes=1),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=KEEP_TRYING,
        summary="Tell the coordinator that the ticket is done",
    )
    case.ticket_closed_by = ""
