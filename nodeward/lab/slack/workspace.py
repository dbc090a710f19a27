"""The channel and the user groups, and the Web API's methods on them."""

import time
from collections.abc import Callable

from nodeward.lab.slack.messages import Json, Message, RefusalError, check_limits

CHANNEL = "C0OPS"


class Workspace:
    def __init__(self) -> None:
        self.threads: list[Message] = []
        self.whispers: list[Message] = []
        # Each user group's ID, with its members.
        self.groups: dict[str, list[str]] = {}
        # Who was notified, once for each message that named them.
        self.pings: list[str] = []
        self.scopes = {"chat:write", "usergroups:read"} | {
            f"{kind}:{right}" for kind in ("channels", "groups") for right in ("read", "history")
        }
        self.is_private = False
        self.is_archived = False
        self.is_invited = True
        self.page_size = 100
        self._last_ts = 0

    def answer(self, method: str, given: Json) -> Json:
        kind = "groups" if self.is_private else "channels"
        methods: dict[str, tuple[str, Callable[[Json], Json]]] = {
            "auth.test": ("", lambda _: {"team_id": "T0LAB", "user_id": "U0BOT"}),
            "chat.postMessage": ("chat:write", self._post),
            "chat.update": ("chat:write", self._update),
            "chat.postEphemeral": ("chat:write", self._post_ephemeral),
            "conversations.info": (f"{kind}:read", self._info),
            "conversations.history": (f"{kind}:history", self._history),
            "conversations.replies": (f"{kind}:history", self._replies),
            "usergroups.users.list": ("usergroups:read", self._members),
        }
        if method not in methods:
            raise RefusalError("unknown_method")
        scope, run = methods[method]
        if scope and scope not in self.scopes:
            raise RefusalError("missing_scope", needed=scope)
        return {"ok": True, **run(given)}

    def _post(self, given: Json) -> Json:
        self._may_write(given)
        message = Message(self._new_ts(), given, given.get("thread_ts"))
        if message.thread_ts:
            self._thread(message.thread_ts, "thread_not_found").replies.append(message)
        else:
            self.threads.append(message)
        self.pings += message.pings
        return {"channel": CHANNEL, "ts": message.ts}

    def _update(self, given: Json) -> Json:
        self._may_write(given)
        message = self._thread(given.get("ts"), "message_not_found")
        before = message.pings
        kept = {key: message.sent[key] for key in ("blocks", "metadata") if key in message.sent}
        message.sent = kept | given
        message.updates += 1
        self.pings += [ping for ping in message.pings if ping not in before]
        return {"channel": CHANNEL, "ts": message.ts}

    def _post_ephemeral(self, given: Json) -> Json:
        self._may_write(given)
        if not given.get("user"):
            raise RefusalError("user_not_in_channel")
        message = Message(self._new_ts(), given, given.get("thread_ts"))
        self.whispers.append(message)
        self.pings += message.pings
        return {"message_ts": message.ts}

    def _info(self, given: Json) -> Json:
        self._may_see(given)
        about = {"id": CHANNEL, "is_member": self.is_invited, "is_archived": self.is_archived}
        return {"channel": about}

    def _history(self, given: Json) -> Json:
        self._may_read(given)
        broadcasts = [reply for top in self.threads for reply in top.replies if reply.is_broadcast]
        newest_first = sorted(self.threads + broadcasts, key=lambda m: m.ts, reverse=True)
        return self._page(_since(newest_first, given), given)

    def _replies(self, given: Json) -> Json:
        self._may_read(given)
        top = self._thread(given.get("ts"), "thread_not_found")
        return self._page([top, *_since(top.replies, given)], given)

    def _members(self, given: Json) -> Json:
        if given.get("usergroup") not in self.groups:
            raise RefusalError("no_such_subteam")
        return {"users": self.groups[given["usergroup"]]}

    def _page(self, messages: list[Message], given: Json) -> Json:
        start = int(given.get("cursor") or 0)
        end = start + min(int(given.get("limit", 100)), self.page_size)
        with_payload = given.get("include_all_metadata") in (True, "1", "true")
        return {
            "messages": [_listed(message, with_payload) for message in messages[start:end]],
            "has_more": end < len(messages),
            "response_metadata": {"next_cursor": str(end) if end < len(messages) else ""},
        }

    def _may_see(self, given: Json) -> None:
        if given.get("channel") != CHANNEL or (self.is_private and not self.is_invited):
            raise RefusalError("channel_not_found")

    def _may_read(self, given: Json) -> None:
        self._may_see(given)
        if not self.is_invited:
            raise RefusalError("not_in_channel")

    def _may_write(self, given: Json) -> None:
        self._may_read(given)
        if self.is_archived:
            raise RefusalError("is_archived")
        check_limits(given)

    def _thread(self, ts: object, or_else: str) -> Message:
        for message in self.threads:
            if message.ts == ts:
                return message
        raise RefusalError(or_else)

    def _new_ts(self) -> str:
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_ts, 1_000_000))


def _since(messages: list[Message], given: Json) -> list[Message]:
    return [message for message in messages if float(message.ts) > float(given.get("oldest", 0))]


def _listed(message: Message, with_payload: bool) -> Json:
    listed: Json = {"type": "message", "ts": message.ts, "text": message.sent.get("text", "")}
    if message.thread_ts or message.replies:
        listed["thread_ts"] = message.thread_ts or message.ts
    if metadata := message.sent.get("metadata"):
        listed["metadata"] = metadata if with_payload else {"event_type": metadata["event_type"]}
    return listed
