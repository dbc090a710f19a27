"""Delivers a workflow's tickets, apart from its other work: a broken tracker delays only these."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from nodeward.activities.tickets import TicketActivities
from nodeward.model.fields import MINUTE
from nodeward.model.tickets import Outbox
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING

_SLOWEST_RETRY = 5 * MINUTE


async def post_tickets(outbox: Callable[[], Outbox]) -> NoReturn:
    pause = 1.0
    while True:
        await workflow.wait_condition(lambda: bool(outbox().waiting))
        event = outbox().waiting[0]
        filing = outbox().filing(event.key)
        # If this run ends before the answer comes, the next must know that it may have been sent.
        outbox().filings[event.key] = replace(filing, unsure_since=workflow.time())
        posted = await workflow.execute_activity_method(
            TicketActivities.post,
            args=[event, filing],
            start_to_close_timeout=timedelta(minutes=30),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=KEEP_TRYING,
            summary=f"Ticket {event.event}",
        )
        outbox().error, outbox().filings[event.key] = posted.error, posted.filing
        if posted.error:
            workflow.logger.warning(
                "%s: the ticket is not delivered: %s", event.title, posted.error
            )
            await workflow.sleep(max(pause, posted.retry_after), summary="Try the tracker again")
            pause = min(pause * 2, _SLOWEST_RETRY)
        else:
            pause = 1.0
            outbox().delivered(event)
