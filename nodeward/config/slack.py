"""The keys of the `slack` section. Errors quote no value: it may be a misplaced token."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nodeward.config.fields import Token, Url, one_or_many
from nodeward.model.fields import Section


def _channel(channel: str) -> str:
    if not re.fullmatch(r"[CG][A-Z0-9]+", channel):
        raise ValueError(
            "write the channel's ID, such as C0123ABCD, not its #name. "
            "Slack shows it at the foot of the channel's details"
        )
    return channel


def _approver(approver: str) -> str:
    if not re.fullmatch(r"[UWS][A-Z0-9]+", approver):
        raise ValueError(
            "write a member ID (U0123ABCD) or a user group's ID (S0123ABCD), not an @name, which "
            'can pass to someone else. A profile\'s menu in Slack has "Copy member ID"'
        )
    return approver


ChannelId = Annotated[str, AfterValidator(_channel)]
_People = list[Annotated[str, AfterValidator(_approver)]]


class Slack(Section):
    bot_token: Token
    """The bot token (`xoxb-…`)."""
    signing_secret: Token | None = None
    """Verifies Slack's HTTP requests. Set this, `appToken`, or both."""
    app_token: Token | None = None
    """An app-level token (`xapp-…`). It turns on Socket Mode."""
    channel: ChannelId
    """The channel ID, such as `C0123ABCD`, not its `#name`."""
    approvers: Annotated[_People, Field(min_length=1), BeforeValidator(one_or_many)]
    """Who may press the buttons, as operators: member IDs (`U…`, `W…`) and user-group IDs
    (`S…`)."""
    admins: Annotated[_People, BeforeValidator(one_or_many)] | None = None
    """Who may press them as admins."""
    api_url: Annotated[Url, AfterValidator(lambda url: url.rstrip("/") + "/")] = (
        "https://slack.com/api/"
    )
    """The address of Slack's Web API."""

    @property
    def groups(self) -> list[str]:
        people = dict.fromkeys([*self.approvers, *(self.admins or ())])
        return [name for name in people if name.startswith("S")]

    @model_validator(mode="after")
    def _can_receive_clicks(self) -> Self:
        if not self.signing_secret and not self.app_token:
            raise ValueError(
                "nodeward cannot receive button clicks. Set signingSecret (Slack calls the "
                "engine over HTTP) or appToken (Socket Mode)"
            )
        if self.bot_token.get_secret_value().startswith("xapp-"):
            raise ValueError("botToken holds an app-level token. A bot token begins with xoxb-")
        if self.app_token and self.app_token.get_secret_value().startswith("xoxb-"):
            raise ValueError("appToken holds a bot token. The app-level one begins with xapp-")
        return self
