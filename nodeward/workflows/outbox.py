"""Delivers a workflow's tickets, apart from its other work: a broken tracker delays only these."""

from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from nodeward.activities.tickets import TicketActivities
from nodeward.policies.fields import MINUTE
from nodeward.policies.tickets import Outbox
from nodeward.workflows.shared import KEEP_TRYING

_SLOWEST_RETRY = 5 * MINUTE


async def post_tickets(outbox: Callable[[], Outbox]) -> NoReturn:
    pause = 1.0
    while True:
        await workflow.wait_condition(lambda: bool(outbox().waiting))
        event = outbox().waiting[0]
        error = await workflow.execute_activity_method(
            TicketActivities.post,
            event,
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=KEEP_TRYING,
            summary=f"Ticket {event.event}",
        )
        outbox().error = error
        if error:
            workflow.logger.warning("%s: the ticket is not delivered: %s", event.title, error)
            await workflow.sleep(pause, summary="Try the tracker again")
            pause = min(pause * 2, _SLOWEST_RETRY)
        else:
            workflow.logger.info("%s: ticket %s %s.", event.title, event.key, event.event)
            pause = 1.0
            if outbox().waiting[:1] == [event]:
                del outbox().waiting[0]
