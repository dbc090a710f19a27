"""Who may call, and how much they may send."""

import hmac
from urllib.parse import unquote

from fastapi import HTTPException, Request
from pydantic import SecretStr
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nodeward.config.fields import is_loopback
from nodeward.config.models import Config
from nodeward.policies.wording import one_line

ACTOR_HEADER = "X-Nodeward-As"
MOST_BYTES = 16 * 2**20


def admit_sender(request: Request, config: Config) -> None:
    if config.webhook_token is None:
        _refuse_browsers(request)
    elif not _bears(request, config.webhook_token):
        raise _unauthorised("webhookToken")


def admit_operator(request: Request, config: Config) -> str:
    """The name to record. A personal token proves it; otherwise the caller states it."""
    for name, token in config.personal_tokens.items():
        if _bears(request, token):
            return name
    if config.api_token is None and not config.personal_tokens:
        _refuse_browsers(request)
    elif config.api_token is None or not _bears(request, config.api_token):
        raise _unauthorised("apiToken")
    return one_line(unquote(request.headers.get(ACTOR_HEADER, "")), 64)


class BodyLimit:
    """Stops reading any request's body at the cap, whether or not it stated its length."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stated, seen = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0

        async def limited() -> Message:
            nonlocal seen
            if stated <= MOST_BYTES:
                message = await receive()
                seen += len(message.get("body", b""))
                if seen <= MOST_BYTES:
                    return message
            raise HTTPException(413, f"The body is larger than {MOST_BYTES // 2**20} MiB.")

        await self._app(scope, limited, send)


def _bears(request: Request, token: SecretStr) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(), token.get_secret_value().encode())
    return matches and scheme.lower() == "bearer"


def _unauthorised(key: str) -> HTTPException:
    message = f"The token is missing or wrong. Send the config's {key} as a bearer token."
    return HTTPException(401, message, headers={"WWW-Authenticate": "Bearer"})


def _refuse_browsers(request: Request) -> None:
    """With no token, loopback is the only guard, and any web page can post to loopback."""
    if "origin" in request.headers or not is_loopback(request.url.hostname or ""):
        raise HTTPException(403, "With no token set, only programs on this machine may call.")
