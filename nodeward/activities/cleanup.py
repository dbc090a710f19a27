"""Undoes what a step has left behind for good: its worker died, and its workflow was ended."""

import asyncio
import logging
import time
from typing import NoReturn

from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

_LOOK_EVERY = 5.0


class Cleanup:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._extras = scheduler, extras_of(scheduler)

    async def run(self) -> NoReturn:
        while True:
            try:
                for done in await self.sweep(time.time()):
                    log.warning("Cleaned up after a step that did not finish: %s", done)
            except ServiceError as error:
                log.warning("Cannot check for changes left by unfinished steps. %s", error)
            await asyncio.sleep(_LOOK_EVERY)

    async def sweep(self, now: float) -> list[str]:
        """Undo whatever was meant to last until `now` at most. It asks the cluster only then."""
        done, operations, gangs = [], self._extras.operations, self._extras.gangs
        for node in list(self._scheduler.inventory.nodes.values()):
            if operations and node.stand_down and node.stand_down.until < now:
                done += [f"{node.name}: {text}" for text in await operations.clean_up(node.name)]
        for incident, until in gangs.suspended() if gangs else ():
            if gangs and until < now:
                done += [
                    f"reactivated Workload {name}" for name in await gangs.reactivate(incident)
                ]
        return done
