"""A node's past incidents, for a ticket, a card or `show`. An outage delays none of them."""

from nodeward.adapters.history.service import History
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.suspects import Strike
from nodeward.model.wording import listing, moment
from nodeward.views.chapters import PAST, chapter, past_chapter
from nodeward.views.models import Chapter
from nodeward.views.status import past_incident

_MOST = 5
_ELSEWHERE = "Its GPUs' faults in other nodes"


class PastIncidents:
    def __init__(self, workflows: Workflows, history: History | None) -> None:
        self._workflows, self._history = workflows, history

    async def chapters(self, node: str, uid: str, *, only_here: bool = False) -> list[Chapter]:
        elsewhere: list[Chapter] = []
        try:
            # Records move from the coordinator to the database, so in this order none is missed.
            state = (await self._workflows.replica.read()).state
            if not only_here and (incident := state.incidents.get(node)):
                elsewhere = chapter(_ELSEWHERE, [*map(_describe, incident.record.earlier[::-1])])
            its = (one for one in state.finished.values() if one.record and one.record.node == node)
            found = [past for one in its if (past := past_incident(one)) and uid in ("", past.uid)]
            if self._history:
                found += await self._history.past(self._workflows.cluster, node, uid)
        except ServiceError as error:
            return elsewhere + chapter(PAST, [f"They cannot be read now. {error}"])
        unique = {past.incident: past for past in found}.values()
        return elsewhere + past_chapter(sorted(unique, key=lambda past: past.opened_at)[-_MOST:])


def _describe(strike: Strike) -> str:
    what = listing([*strike.faults, *(f"Xid {xid}" for xid in strike.xids)], most=8)
    gpu = " or ".join(strike.ids)
    return f"{moment(strike.at)}: {what}, in {strike.cluster}/{strike.node} (GPU {gpu})."
