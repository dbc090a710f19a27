"""Threads in one Slack channel, and who may press their buttons."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from nodeward.adapters.chat.slack import clicks, socket_mode
from nodeward.adapters.chat.slack.api import OPEN_SOCKET, POST, Api, RefusedError, Timing
from nodeward.adapters.chat.slack.blocks import card_message, text_message
from nodeward.config.roles import Role
from nodeward.config.slack import Slack
from nodeward.errors import ServiceError
from nodeward.views.chat import Card, Click

log = logging.getLogger(__name__)

# Slack's clock may differ from ours.
_CLOCK_SKEW = 300.0
_PAGE, _MOST_PAGES = 200, 10
# The bot may be able to post all the same, and a message twice is better than none.
_MAY_NOT_READ = {
    "missing_scope",
    "not_allowed_token_type",
    "no_permission",
    "access_denied",
    "not_in_channel",
}


class SlackChat:
    """A thread's ID is the `ts` of its top message."""

    def __init__(self, settings: Slack, timing: Timing | None = None) -> None:
        self._settings, self._timing = settings, timing or Timing()
        self._api, self._channel = Api(settings, self._timing), settings.channel
        # For each user group: when it was read, and who was in it.
        self._groups: dict[str, tuple[float, list[object]]] = {}

    async def post(self, card: Card, tag: str, unsure_since: float = 0.0) -> str:
        if unsure_since and (found := await self._find(tag, unsure_since)):
            return found
        return await self._post(self._message(card), tag)

    async def update(self, thread: str, card: Card, tag: str) -> None:
        message = self._message(card) | {"metadata": _metadata(tag)}
        await self._api.call("chat.update", channel=self._channel, ts=thread, **message)

    async def reply(
        self, thread: str, text: str, tag: str, unsure_since: float = 0.0, *, call: bool = False
    ) -> None:
        if unsure_since and await self._find(tag, unsure_since, thread):
            return
        message = text_message(text, self._settings.approvers if call else ())
        await self._post(message | {"thread_ts": thread, "reply_broadcast": call}, tag)

    async def whisper(self, click: Click, text: str) -> None:
        # In the channel: in a thread, it would be seen only by someone who has that thread open.
        channel = click.channel or self._channel
        await self._api.call(
            "chat.postEphemeral", channel=channel, user=click.user, **text_message(text)
        )

    async def role_of(self, user: str) -> Role | None:
        """A group that cannot be read gives no role, and takes none from another group."""
        settings, failure = self._settings, None
        for role, people in ((Role.ADMIN, settings.admins), (Role.OPERATOR, settings.approvers)):
            if user in (people or ()) and user not in settings.groups:
                return role
            for group in (name for name in people or () if name in settings.groups):
                try:
                    if user in await self._members(group):
                        return role
                except ServiceError as error:
                    failure = error
        if failure:
            raise failure
        return None

    def read_callback(self, body: bytes, headers: Mapping[str, str]) -> list[Click]:
        return clicks.read_callback(body, headers, self._settings.signing_secret)

    async def listen(self, on_click: Callable[[Click], None]) -> None:
        if token := self._settings.app_token:
            await socket_mode.listen(self._api, token.get_secret_value(), self._timing, on_click)
        await asyncio.Event().wait()

    async def check(self) -> list[str]:
        if problem := await _problem(self._check_bot()):
            # The rest would fail for the same reason.
            return [problem]
        checks = [_problem(self._check_channel())]
        checks += [
            _problem(self._check_group(g), f"user group {g}: ") for g in self._settings.groups
        ]
        if token := self._settings.app_token:
            checks.append(_problem(self._api.call(OPEN_SOCKET, app_token=token.get_secret_value())))
        return [problem for problem in await asyncio.gather(*checks) if problem]

    async def close(self) -> None:
        """Each call has a connection of its own, and `listen` ends its own when cancelled."""

    def _message(self, card: Card) -> dict[str, Any]:
        return card_message(card, has_admins=bool(self._settings.admins))

    async def _post(self, message: dict[str, Any], tag: str) -> str:
        answer = await self._api.call(
            POST,
            channel=self._channel,
            metadata=_metadata(tag),
            unfurl_links=False,
            unfurl_media=False,
            **message,
        )
        if not answer.get("ts"):
            raise ServiceError(f"Slack answered {POST} without naming the message")
        return str(answer["ts"])

    async def _find(self, tag: str, since: float, thread: str | None = None) -> str | None:
        """The message with this tag, if an attempt whose answer was lost did post it."""
        method, cursor = "conversations.replies" if thread else "conversations.history", None
        for _ in range(_MOST_PAGES):
            try:
                page = await self._api.call(
                    method,
                    channel=self._channel,
                    ts=thread,
                    oldest=f"{max(since - _CLOCK_SKEW, 0):.6f}",
                    include_all_metadata=True,
                    limit=_PAGE,
                    cursor=cursor,
                )
            except RefusedError as error:
                if error.code not in _MAY_NOT_READ:
                    raise
                log.warning("A Slack message may appear twice. %s", error)
                return None
            for message in _list(page.get("messages")):
                ts = _nested(message, "ts")
                # History also holds the replies that were broadcast, and a thread its top message.
                is_reply = _nested(message, "thread_ts") not in (None, ts)
                is_tagged = _nested(message, "metadata", "event_payload", "nodeward_tag") == tag
                if ts and is_tagged and is_reply == bool(thread):
                    return str(ts)
            if not (cursor := _nested(page, "response_metadata", "next_cursor")):
                return None
        log.warning("A Slack message may appear twice: the channel has too many messages to search")
        return None

    async def _members(self, group: str) -> list[object]:
        now, known = time.monotonic(), self._groups.get(group)
        if not known or now - known[0] >= self._timing.group_cache:
            answer = await self._api.call("usergroups.users.list", usergroup=group)
            known = self._groups[group] = now, _list(answer.get("users"))
        return known[1]

    async def _check_bot(self) -> None:
        await self._api.call("auth.test")
        if self._api.scopes is not None and "chat:write" not in self._api.scopes:
            raise ServiceError(self._api.advice("missing_scope", needed="chat:write"))

    async def _check_channel(self) -> None:
        answer = await self._api.call("conversations.info", channel=self._channel)
        if _nested(answer, "channel", "is_archived"):
            raise ServiceError(self._api.advice("is_archived"))
        if _nested(answer, "channel", "is_member") is False:
            raise ServiceError(self._api.advice("not_in_channel"))

    async def _check_group(self, group: str) -> None:
        if (await self._api.call("usergroups.users.list", usergroup=group)).get("users") == []:
            raise ServiceError("it has no members")


def _metadata(tag: str) -> dict[str, Any]:
    return {"event_type": "nodeward_posted", "event_payload": {"nodeward_tag": tag}}


async def _problem(check: Awaitable[object], about: str = "") -> str:
    try:
        await check
    except ServiceError as error:
        return f"{about}{error}"
    return ""


def _nested(given: object, *keys: str) -> object:
    for key in keys:
        given = given.get(key) if isinstance(given, dict) else None
    return given


def _list(given: object) -> list[object]:
    return given if isinstance(given, list) else []
