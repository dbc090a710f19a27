"""Brings one chat thread up to date."""

import logging
import time
from dataclasses import replace

from temporalio import activity

from nodeward.activities.steps import heartbeating
from nodeward.adapters.chat.base import Chat, MessageGoneError
from nodeward.adapters.history.past import PastIncidents
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.links import Links
from nodeward.model.wording import as_time
from nodeward.policies.notifications.updates import ChatResult, ChatUpdate
from nodeward.views import cards
from nodeward.views.chat import Card
from nodeward.views.models import NodeView
from nodeward.views.node import with_remediation
from nodeward.views.status import node_view, pool_views

log = logging.getLogger(__name__)

_CARDS = {
    "digest": cards.digest_card,
    "stop": cards.stop_card,
    "alarm": cards.alarm_card,
    "rollout": cards.rollout_card,
}


class ChatActivities:
    def __init__(
        self, chat: Chat | None, workflows: Workflows, past: PastIncidents, links: Links
    ) -> None:
        self._chat, self._workflows, self._past, self._links = chat, workflows, past, links

    @activity.defn(name="updateChat")
    async def update_thread(self, update: ChatUpdate) -> ChatResult:
        result = ChatResult(update.thread.name, update.thread.told_until)
        try:
            async with heartbeating():
                if self._chat:
                    await self._post(self._chat, update, result)
        except ServiceError as error:
            log.warning("The chat could not be updated: %s", error)
            result.error = str(error)
            if isinstance(error, ThrottledError):
                result.retry_after = error.retry_after
            if isinstance(error, MessageGoneError):
                # The next try begins a new thread.
                result.name = ""
        return result

    async def _post(self, chat: Chat, update: ChatUpdate, result: ChatResult) -> None:
        thread, tag = update.thread, f"{self._workflows.cluster}/{update.topic}"
        unsure = thread.unsure_since or (update.at if activity.info().attempt > 1 else 0.0)
        card, news = await self._compose(update)
        is_new = not result.name
        if is_new:
            result.name = await chat.post(card, tag, unsure)
        # A post that was found again shows what was true when it was sent.
        if unsure or not is_new:
            await chat.update(result.name, card, tag)
        if news:
            await chat.reply(result.name, "\n".join(news), f"{tag}/{thread.told_until:.3f}", unsure)
        result.told_until = update.at
        if thread.calls > thread.called:
            call = f"{card.title}. {card.summary}"
            await chat.reply(result.name, call, f"{tag}/call-{thread.calls}", unsure, call=True)

    async def _compose(self, update: ChatUpdate) -> tuple[Card, list[str]]:
        """The top message, and what has happened since the last reply."""
        thread, cluster = update.thread, self._workflows.cluster
        state, now = (await self._workflows.replica.read()).state, time.time()
        if thread.kind != "incident":
            card = (
                cards.closed_card(thread)
                if thread.ended_at
                else _CARDS[thread.kind](state, thread, now)
            )
            page = {"Fleet page": self._links.page()} if self._links.page() else {}
            return replace(card, links=page), []
        view = node_view(state, thread.subject, now)
        if not (view.incident and view.incident.id == update.topic):
            view = NodeView(cluster=cluster, node=thread.subject)
        pools = [
            p for p in pool_views(state, now) if view.incident and view.incident.pool == p.name
        ]
        if view.incident:
            view.chapters = await self._past.chapters(view.node, state.incidents[view.node].uid)
        remediation = await self._workflows.remediation(view.node)
        if remediation and remediation.assignment.incident == update.topic:
            view = with_remediation(view, remediation)
            view.workflow_url = self._links.workflow(cluster, view.node)
        since, until = as_time(update.thread.told_until), as_time(update.at)
        news = [entry.text for entry in view.timeline if since < entry.at <= until]
        return cards.incident_card(view, thread, pools, self._links), news
