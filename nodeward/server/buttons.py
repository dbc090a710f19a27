"""Clicks on the chat's buttons. The chat is answered at once, and the person in private."""

import asyncio
import logging

from fastapi import APIRouter, HTTPException, Request, Response

from nodeward.adapters.chat.base import Chat, ForgedError
from nodeward.adapters.chat.slack.clicks import require_signature
from nodeward.config.roles import Grant
from nodeward.errors import NodewardError, RefusedError, ServiceError
from nodeward.model.incidents import Verb
from nodeward.model.wording import one_line
from nodeward.server.access import Caller
from nodeward.server.limits import SLACK_PATH
from nodeward.server.operator import CommandBody, OperatorService, PauseBody
from nodeward.server.rollouts import RolloutChange
from nodeward.views.chat import Click
from nodeward.views.models import Reply

log = logging.getLogger(__name__)

_VERBS = (
    Verb.APPROVE,
    Verb.DENY,
    Verb.RETRY,
    Verb.ABORT,
    Verb.REPAIRED,
    Verb.BRING_BACK,
    Verb.GO_NOW,
    Verb.HEAL,
    Verb.RELEASE,
)
_FINISH_WITHIN = 5.0


class Buttons:
    def __init__(self, chat: Chat | None, operator: OperatorService) -> None:
        self._chat, self._operator = chat, operator
        self._handling: set[asyncio.Task[None]] = set()
        self.router = APIRouter()
        self.router.post(SLACK_PATH)(self.slack)

    async def slack(self, request: Request) -> Response:
        """Needs Slack's request signature."""
        if not self._chat:
            raise HTTPException(401, "The config has no slack section.")
        try:
            require_signature(request.headers)
            clicks = self._chat.read_callback(await request.body(), request.headers)
        except ForgedError as error:
            raise HTTPException(401, str(error)) from None
        for click in clicks:
            self._take(click)
        return Response()

    async def listen(self) -> None:
        try:
            await (self._chat.listen(self._take) if self._chat else asyncio.Future())
        finally:
            # A click that was acknowledged is not sent again.
            if self._handling:
                await asyncio.wait(self._handling, timeout=_FINISH_WITHIN)

    def _take(self, click: Click) -> None:
        if self._chat:
            task = asyncio.create_task(self._handle(self._chat, click))
            self._handling.add(task)
            task.add_done_callback(self._handling.discard)

    async def _handle(self, chat: Chat, click: Click) -> None:
        by = f"{one_line(click.user_name, 40)} (Slack {one_line(click.user, 20)})".strip()
        try:
            if role := await chat.role_of(click.user):
                operator = self._operator.for_caller(Caller(by, [Grant(role=role)]))
                replies = await _obey(operator, click, by)
                answer = " ".join(f"{reply.subject}: {reply.message}" for reply in replies)
            else:
                log.warning(
                    "%s pressed %s, but is not in slack.approvers.", by, one_line(click.action, 40)
                )
                answer = (
                    "Nothing was done: you are not among nodeward's approvers (slack.approvers)."
                )
        except ValueError:
            answer = "Nothing was done: this is not one of nodeward's buttons."
        except RefusedError as error:
            answer = f"Nothing was done. {error} The config lists Slack's admins in slack.admins."
        except NodewardError as error:
            answer = f"Your click may not have been applied. {error}"
        try:
            await chat.whisper(click, answer)
        except ServiceError as error:
            log.warning("%s could not be told: %s (%s)", by, answer, error)


async def _obey(operator: OperatorService, click: Click, by: str) -> list[Reply]:
    if click.action.startswith("rollout-"):
        change = RolloutChange.model_validate_json(click.value)
        return [await operator.rollouts.change(change, by)]
    if click.action.partition("-")[0] in ("pause", "resume"):
        return await operator.pause(PauseBody.model_validate_json(click.value), by)
    body = CommandBody.model_validate_json(click.value)
    if body.verb not in _VERBS or body.verb != click.action or not body.incident:
        raise ValueError(click.action)
    return await operator.command(body, by)
