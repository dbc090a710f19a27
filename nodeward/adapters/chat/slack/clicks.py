"""Reads the clicks that Slack sends, and proves the origin of those that come over HTTP."""

import json
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qs

from pydantic import BaseModel, Field, SecretStr, ValidationError
from slack_sdk.signature import SignatureVerifier

from nodeward.adapters.chat.base import ForgedError
from nodeward.errors import BadRequestError
from nodeward.model.wording import one_line
from nodeward.views.chat import Click


class _User(BaseModel):
    id: str = Field(pattern=r"^\w{1,64}$")
    username: str | None = None
    name: str | None = None


class _Channel(BaseModel):
    id: str = ""


class _Container(BaseModel):
    channel_id: str = ""
    message_ts: str = ""
    thread_ts: str | None = None


class _Action(BaseModel):
    action_id: str
    value: str | None = None


class _Payload(BaseModel):
    user: _User
    channel: _Channel | None = None
    container: _Container = _Container()
    actions: list[_Action]


def read_callback(body: bytes, headers: Mapping[str, str], secret: SecretStr | None) -> list[Click]:
    if secret is None:
        raise ForgedError("no slack.signingSecret is set, so no callback is believed")
    if not _is_signed(body, headers, secret):
        raise ForgedError(
            "the Slack signature is missing, wrong or over 5 minutes old. "
            "Check slack.signingSecret and this machine's clock"
        )
    try:
        payload = json.loads(parse_qs(body.decode())["payload"][0])
    except (KeyError, ValueError, RecursionError):
        raise BadRequestError("a Slack callback has JSON in the form field payload") from None
    return clicks_in(payload)


def clicks_in(payload: object) -> list[Click]:
    if isinstance(payload, dict) and payload.get("type", "block_actions") != "block_actions":
        return []
    try:
        given = _Payload.model_validate(payload)
    except ValidationError:
        raise BadRequestError("a Slack click names a user and a list of actions") from None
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
    # The verifier overflows on a timestamp of hundreds of digits.
    with suppress(OverflowError):
        return SignatureVerifier(secret.get_secret_value()).is_valid_request(body, headers)
    return False
