"""A worker keeps its cluster's coordinator running, and tells it when to look again."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from temporalio.client import Client

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.temporal.search import prepare_search
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

_GATHER_CHANGES_FOR = 0.05
_CHECK_EVERY = 5.0


@dataclass
class Readiness:
    """Why one cluster's worker cannot do its work, or nothing."""

    trouble: str = "The worker is starting."


async def keep_informed(
    client: Client, nodes: NodeCache, workflows: Workflows, readiness: Readiness
) -> NoReturn:
    """Any signal also starts the coordinator, if it is not running."""
    run, roll_call, check_at, announced = "", 0.0, 0.0, None
    while True:
        try:
            is_due = bool(readiness.trouble) or time.monotonic() > check_at
            if is_due:
                check_at = time.monotonic() + _CHECK_EVERY
                last_run, run = run, await workflows.coordinator_run()
                # A new run may be a reset, or be in an empty Temporal, which lacks the attributes.
                if not run or run != last_run:
                    announced = None
                    if nodes.engine.setup.searchable:
                        nodes.set_searchable(await prepare_search(client))
            if announced != (engine := nodes.engine, roll_call):
                nodes.changed.clear()
                await workflows.announce(engine)
                announced = engine, roll_call
            elif nodes.changed.is_set():
                nodes.changed.clear()
                await workflows.fleet_changed()
            if is_due:
                readiness.trouble, roll_call = await workflows.health()
        except ServiceError as error:
            log.warning("The coordinator of %s cannot be reached. %s", workflows.cluster, error)
            readiness.trouble = f"The coordinator of {workflows.cluster} does not answer. {error}"
            nodes.changed.set()
            await asyncio.sleep(1)
        if announced == (nodes.engine, roll_call):
            with suppress(TimeoutError):
                await asyncio.wait_for(nodes.changed.wait(), _CHECK_EVERY)
        await asyncio.sleep(_GATHER_CHANGES_FOR)
