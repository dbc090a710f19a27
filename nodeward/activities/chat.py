"""Brings one chat thread up to date."""

from dataclasses import replace

from temporalio import activity

from nodeward.activities.steps import heartbeating
from nodeward.adapters.chat.base import Chat, MessageGoneError
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.links import Links
from nodeward.policies.notifications.updates import ChatResult, ChatUpdate
from nodeward.views.cards import incident_card
from nodeward.views.chat import Card
from nodeward.views.models import NodeView, as_time
from nodeward.views.node import with_remediation


class ChatActivities:
    def __init__(self, chat: Chat | None, workflows: Workflows, links: Links) -> None:
        self._chat, self._workflows, self._links = chat, workflows, links

    @activity.defn(name="tellChat")
    async def tell(self, errand: ChatUpdate) -> ChatResult:
        told = ChatResult(errand.thread.name, errand.thread.told_until)
        try:
            async with heartbeating():
                if self._chat:
                    await self._tell(self._chat, errand, told)
        except ServiceError as error:
            told.error = str(error)
            if isinstance(error, ThrottledError):
                told.retry_after = error.retry_after
            if isinstance(error, MessageGoneError):
                # The next try begins a new thread.
                told.name = ""
        return told

    async def _tell(self, chat: Chat, errand: ChatUpdate, told: ChatResult) -> None:
        thread, tag = errand.thread, f"{self._workflows.cluster}/{errand.topic}"
        unsure = thread.unsure_since or (errand.at if activity.info().attempt > 1 else 0.0)
        card, news = await self._compose(errand)
        is_new = not told.name
        if is_new:
            told.name = await chat.post(card, tag, unsure)
        # A post that was found again shows what was true when it was sent.
        if unsure or not is_new:
            await chat.update(told.name, card, tag)
        if news:
            await chat.reply(told.name, "\n".join(news), f"{tag}/{thread.told_until:.3f}", unsure)
        told.told_until = errand.at
        if thread.calls > thread.called:
            call = f"{card.title}. {card.summary}"
            await chat.reply(told.name, call, f"{tag}/call-{thread.calls}", unsure, call=True)

    async def _compose(self, errand: ChatUpdate) -> tuple[Card, list[str]]:
        """The top message, and what has happened since the last reply."""
        if errand.card:
            page = {"Fleet page": self._links.page()} if self._links.page() else {}
            return replace(errand.card, links=page), []
        view = errand.view or NodeView(cluster=self._workflows.cluster, node=errand.thread.subject)
        case = await self._workflows.case(view.node)
        if case and case.assignment.incident == errand.topic:
            view = with_remediation(view, case)
            view.workflow_url = self._links.workflow(view.cluster, view.node)
        since, until = as_time(errand.thread.told_until), as_time(errand.at)
        news = [entry.text for entry in view.timeline if since < entry.at <= until]
        return incident_card(view, errand.thread, errand.pools, self._links), news
