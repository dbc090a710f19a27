"""Reads the clicks that Slack sends, and proves the origin of those that come over HTTP."""

import json
import re
import time
from collections.abc import Mapping
from typing import Annotated
from urllib.parse import parse_qs

from pydantic import BaseModel, Field, SecretStr, ValidationError
from slack_sdk.signature import SignatureVerifier

from nodeward.adapters.chat.base import ForgedError
from nodeward.errors import BadRequestError
from nodeward.model.fields import MINUTE
from nodeward.model.wording import one_line
from nodeward.views.chat import Click

_FORGED = (
    "the Slack signature is missing, wrong or over 5 minutes old. "
    "Check slack.signingSecret and this machine's clock"
)
_Id = Annotated[str, Field(pattern=r"^[ -~]{0,255}$")]


class _User(BaseModel):
    id: str = Field(pattern=r"^\w{1,64}$")
    username: str | None = None
    name: str | None = None


class _Channel(BaseModel):
    id: _Id = ""


class _Container(BaseModel):
    channel_id: _Id = ""
    message_ts: _Id = ""
    thread_ts: _Id | None = None


class _Action(BaseModel):
    action_id: _Id
    value: str | None = None


class _Payload(BaseModel):
    user: _User
    channel: _Channel | None = None
    container: _Container = _Container()
    actions: list[_Action]


def require_signature(headers: Mapping[str, str]) -> None:
    """All that can be checked before the body is read."""
    lower = {name.lower(): value for name, value in headers.items()}
    at, signature = lower.get("x-slack-request-timestamp", ""), lower.get("x-slack-signature", "")
    well_formed = re.fullmatch(r"[0-9]{1,12} v0=[0-9a-f]{64}", f"{at} {signature}")
    if not well_formed or abs(time.time() - int(at)) > 5 * MINUTE:
        raise ForgedError(_FORGED)


def read_callback(body: bytes, headers: Mapping[str, str], secret: SecretStr | None) -> list[Click]:
    if secret is None:
        raise ForgedError("no slack.signingSecret is set, so callbacks are refused")
    require_signature(headers)
    if not _is_signed(body, headers, secret):
        raise ForgedError(_FORGED)
    try:
        payload = json.loads(parse_qs(body.decode())["payload"][0])
    except (KeyError, ValueError, RecursionError):
        raise BadRequestError("a Slack callback must have JSON in the form field payload") from None
    return clicks_in(payload)


def clicks_in(payload: object) -> list[Click]:
    if isinstance(payload, dict) and payload.get("type", "block_actions") != "block_actions":
        return []
    try:
        given = _Payload.model_validate(payload)
    except ValidationError:
        raise BadRequestError("a Slack click must name a user and a list of actions") from None
    user, container = given.user, given.container
    return [
        Click(
            action=action.action_id,
            value=action.value,
            user=user.id,
            user_name=one_line(user.username or user.name or "", 80) or user.id,
            channel=(given.channel.id if given.channel else "") or container.channel_id,
            thread=container.thread_ts or container.message_ts,
        )
        for action in given.actions
        if action.value
    ]


def _is_signed(body: bytes, headers: Mapping[str, str], secret: SecretStr) -> bool:
    try:
        return SignatureVerifier(secret.get_secret_value()).is_valid_request(body, headers)
    except UnicodeDecodeError:
        return False
