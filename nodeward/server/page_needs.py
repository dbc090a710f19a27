"""What only the fleet page asks of the server: text that is made for it, and its forms' choices."""

import time

from fastapi import Request

from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.model.runbooks import BUILT_IN
from nodeward.policies.coordinator.rollouts import runbook_of
from nodeward.server.access import LOOK, Access
from nodeward.views.models import View
from nodeward.views.sentences import ON_PAGE_AT

_TEXT_HEADER = "X-Nodeward-Text"


async def choose_wording(request: Request) -> None:
    """It is async, so that it runs in the route's own context."""
    ON_PAGE_AT.set(time.time() if request.headers.get(_TEXT_HEADER) == "page" else None)


class Choices(View):
    faults: list[str]
    runbooks: list[str]


def choices_for(access: Access) -> Choices:
    own = [
        spec
        for cluster in access.reach(LOOK)
        for pool, spec in access.policies.of(cluster.name).specs.items()
        if cluster.has_pool(pool)
    ]
    books = ((spec, book.name) for spec in own for book in (*BUILT_IN, *spec.runbooks))
    return Choices(
        faults=sorted({fault for spec in own for fault in spec.conditions} - {MONITOR_BROKEN}),
        runbooks=sorted({name for spec, name in books if runbook_of(spec, name)}),
    )
