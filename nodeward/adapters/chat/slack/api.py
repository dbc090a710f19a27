"""Calls Slack's Web API within its rates, and explains its errors to the operator."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from nodeward.adapters.chat.base import MessageGoneError
from nodeward.config.addresses import is_loopback
from nodeward.config.slack import Slack
from nodeward.errors import ServiceError, ThrottledError

# The SDK logs whole exceptions and replies, which hold the Socket Mode URL and the proxy's.
MUTED = logging.getLogger(f"{__name__}.sdk")
MUTED.disabled = True

POST, OPEN_SOCKET = "chat.postMessage", "apps.connections.open"

_GONE = {"message_not_found", "edit_window_closed", "cant_update_message", "thread_not_found"}
_COPY_AGAIN = "{key} is wrong or revoked. Copy it again from the app's settings"
_FIXES = {
    "invalid_auth": _COPY_AGAIN,
    "not_authed": _COPY_AGAIN,
    "token_revoked": _COPY_AGAIN,
    "token_expired": "turn off the app's token rotation, and copy {key} again",
    "account_inactive": "the app was removed. Install it again, and copy {key}",
    "not_allowed_token_type": "{key} is the wrong kind of token",
    "missing_scope": "{key} lacks the scope {needed}. Add it, and install the app again",
    "not_in_channel": "invite the bot to {channel}: type /invite @nodeward there",
    "channel_not_found": "check the ID {channel}. If the channel is private, invite the bot to it",
    "is_archived": "{channel} is archived. Unarchive it, or set another slack.channel",
    "restricted_action": "the workspace's settings do not let the bot post in {channel}",
    "no_such_subteam": "check the user group's ID in slack.approvers",
    "plan_upgrade_required": "user groups need a paid plan. List member IDs in slack.approvers",
}


@dataclass(frozen=True)
class Timing:
    """In seconds, but for `burst`."""

    timeout: float = 10.0
    post_gap: float = 1.0
    burst: int = 3
    # A post that would wait longer than this fails as throttled.
    longest_sleep: float = 3.0
    group_cache: float = 60.0
    reconnect: float = 1.0
    ping: float = 5.0


class RefusedError(ServiceError):
    """Slack understood a call, and refused it."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self, settings: Slack, timing: Timing) -> None:
        self._settings, self._timing = settings, timing
        self._host = urlsplit(settings.api_url).hostname or ""
        self._quiet_until: dict[str, float] = {}
        self._posts_booked_until = 0.0
        # The bot token's scopes, once Slack has named them.
        self.scopes: set[str] | None = None
        self.client = AsyncWebClient(
            token=settings.bot_token.get_secret_value(),
            base_url=settings.api_url,
            logger=MUTED,
            # Its retry after a dropped connection would post twice.
            retry_handlers=[],
        )
        # The SDK reads HTTPS_PROXY, but not NO_PROXY.
        if is_loopback(self._host) or proxy_bypass(self._host):
            self.client.proxy = None

    async def call(self, method: str, **arguments: Any) -> dict[str, Any]:
        self._respect_throttle(method)
        if method == POST:
            await self._wait_for_rate_limit()
            self._respect_throttle(method)
        try:
            async with asyncio.timeout(self._timing.timeout):
                reply = await getattr(self.client, method.replace(".", "_"))(**arguments)
            answer = dict(reply.data)
        except SlackApiError as error:
            raise self._explain(method, error.response) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ServiceError(
                f"Slack ({self._host}) does not answer {method}: {type(error).__name__}"
            ) from None
        except (AttributeError, TypeError, ValueError, RecursionError):
            # The SDK raises on a body that is not a JSON object.
            raise ServiceError(self._not_slack(method, 200)) from None
        if method == "auth.test" and (scopes := reply.headers.get("X-OAuth-Scopes")):
            self.scopes = {scope.strip() for scope in scopes.split(",")}
        return answer

    def advice(self, code: str, key: str = "slack.botToken", needed: str = "") -> str:
        return _FIXES.get(code, "").format(key=key, needed=needed, channel=self._settings.channel)

    def _respect_throttle(self, method: str) -> None:
        left = self._quiet_until.get(method, 0.0) - time.monotonic()
        if left > 0:
            raise _throttled(method, left)

    async def _wait_for_rate_limit(self) -> None:
        now, gap = time.monotonic(), self._timing.post_gap
        booked = max(self._posts_booked_until, now)
        wait = booked - now - (self._timing.burst - 1) * gap
        if wait > self._timing.longest_sleep:
            raise ThrottledError(
                "Slack allows about one post a second, and other posts are queued first", wait
            )
        self._posts_booked_until = booked + gap
        if wait > 0:
            await asyncio.sleep(wait)

    def _explain(self, method: str, reply: Any) -> ServiceError:
        # Where the body is broken JSON, the SDK hands over aiohttp's response and not its own.
        status = getattr(reply, "status_code", None) or reply.status
        body = data if isinstance(data := getattr(reply, "data", None), dict) else {}
        code = _word(body.get("error"))
        if status == 429 or code == "ratelimited":
            wait = _retry_after(reply.headers)
            self._quiet_until[method] = time.monotonic() + wait
            return _throttled(method, wait)
        if status >= 500:
            return ServiceError(f"Slack ({self._host}) answered {method} with {status}")
        if not code:
            return ServiceError(self._not_slack(method, status))
        if code in _GONE:
            return MessageGoneError(f"the Slack message is deleted or locked ({code})")
        key = "slack.appToken" if method == OPEN_SOCKET else "slack.botToken"
        fix = self.advice(code, key, _word(body.get("needed")) or "for this method")
        return RefusedError(f"Slack refused {method} ({code})" + (fix and f": {fix}"), code)

    def _not_slack(self, method: str, status: int) -> str:
        return (
            f"{self._host} answered {method} with {status}, but the reply is not from Slack's "
            "API. Check slack.apiUrl and the proxy"
        )


def _throttled(method: str, wait: float) -> ThrottledError:
    return ThrottledError(f"Slack has rate-limited {method} for {math.ceil(wait)}s", wait)


def _word(given: object) -> str:
    """An error code or a list of scopes. Nothing else of a reply is repeated."""
    return given if isinstance(given, str) and re.fullmatch(r"[a-z0-9_:.,]{1,100}", given) else ""


def _retry_after(headers: Mapping[str, str]) -> float:
    given = headers.get("Retry-After", "").strip()
    return min(float(given), 3600.0) if re.fullmatch(r"\d+(\.\d+)?", given) else 30.0
