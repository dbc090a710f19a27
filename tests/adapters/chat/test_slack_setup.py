"""The `slack` section, and the app's manifests."""

import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from nodeward.config.documents import Document
from nodeward.config.slack import Slack
from nodeward.config.validation import validate
from nodeward.errors import ConfigError, ServiceError
from nodeward.lab.slack import slack_stand_in
from tests.adapters.chat.slack_kit import CARD, CLICK, chat_for

DEPLOY = Path(__file__).parents[3] / "deploy" / "slack"
LEAST = {"botToken": "xoxb-s3cret", "signingSecret": "x", "channel": "C0OPS", "approvers": "U0A"}


def load(**keys):
    return validate(Slack, Document(Path("nodeward.yaml"), LEAST | keys, {}))


def test_approvers_are_users_or_groups_and_the_url_gains_its_slash():
    settings = load(approvers=["U0A", "S0B", "W0C"], apiUrl="https://slack-gov.com/api")
    assert settings.groups == ["S0B"]
    assert settings.api_url == "https://slack-gov.com/api/"
    assert "s3cret" not in repr(settings)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"signingSecret": None}, "or appToken"),
        ({"channel": "#ops"}, "not its #name"),
        ({"channel": "xoxb-s3cret"}, "the channel's ID"),
        ({"approvers": ["@oncall"]}, "not an @name"),
        ({"approvers": []}, "approvers"),
        ({"botToken": "xapp-s3cret"}, "begins with xoxb-"),
        ({"appToken": "xoxb-s3cret"}, "begins with xapp-"),
    ],
)
def test_a_mistake_is_explained_without_quoting_a_token(keys, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        load(**keys)
    assert "s3cret" not in str(raised.value)


async def refusals_with(scopes):
    """Use all that the adapter can do, in a public channel and in a private one."""
    async with slack_stand_in() as slack:
        slack.scopes, slack.groups = scopes, {"S0A": ["U0A"]}
        chat = chat_for(slack.socket_settings | {"approvers": ["S0A"]})
        for is_private in (False, True):
            slack.is_private = is_private
            await chat.check()
            with suppress(ServiceError):
                thread = await chat.post(CARD, f"{is_private}", time.time())
                await chat.update(thread, CARD, "t")
                await chat.reply(thread, "Drained.", "r", time.time(), call=True)
                await chat.whisper(CLICK, "No.")
                await chat.role_of("U0A")
        return slack.refusals


async def test_the_manifests_ask_for_every_scope_that_is_used_and_no_other():
    http, socket = (
        yaml.safe_load((DEPLOY / name).read_text())
        for name in ("manifest.yaml", "manifest-socket-mode.yaml")
    )
    assert http["oauth_config"] == socket["oauth_config"]
    assert socket["settings"]["socket_mode_enabled"] and not http["settings"]["socket_mode_enabled"]
    scopes = set(http["oauth_config"]["scopes"]["bot"])
    assert await refusals_with(scopes) == []
    for scope in scopes:
        assert f"missing_scope {scope}" in " ".join(await refusals_with(scopes - {scope}))
