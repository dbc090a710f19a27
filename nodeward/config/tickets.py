"""The keys of the `tickets` section."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from nodeward.config.drivers import TRACKERS, DriverChoice
from nodeward.config.fields import Token, Url, one_or_many
from nodeward.model.fields import MINUTE, Duration, Section


def _site(url: str) -> str:
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise ValueError("write the address alone, with no user, password or query")
    return url.rstrip("/")


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _without(*ours: str) -> AfterValidator:
    def check(fields: dict[str, Any]) -> dict[str, Any]:
        if taken := [name for name in ours if name in fields]:
            raise ValueError(f"nodeward fills in {taken[0]} itself, so leave it out here")
        return fields

    return AfterValidator(check)


_Site = Annotated[Url, AfterValidator(_site)]
_User = Annotated[str, _shaped(r"[!-9;-~]+", 'a user name is one word with no ":"')]
_Names = Annotated[list[str], BeforeValidator(one_or_many)]
_State = Annotated[str, _shaped(r"-?\d+", "write the state's number, such as 6, not its label")]
_States = Annotated[list[_State], BeforeValidator(one_or_many)]


class TicketWebhook(Section):
    url: Url
    """Each event is posted here as JSON, until the reply is a 2xx."""
    token: Token | None = None
    """A bearer token."""


class Polled(Section):
    """What the trackers that can be read have in common."""

    poll_every: Duration = Field(default=5 * MINUTE, gt=0)
    """How often to check whether a ticket is done."""
    search_lag: Duration = Field(default=2 * MINUTE, gt=0)
    """How long a new ticket may take to appear in searches. No second ticket is created in that
    time."""


class Jira(Polled):
    url: _Site
    """The site, with its context path if it has one."""
    browse_url: _Site | None = None
    """Where people see issues, if `url` is a gateway for the API alone."""
    edition: Literal["cloud", "dataCenter"] = "cloud"
    """Jira Cloud, or self-hosted Jira."""
    user: _User | None = None
    """The email address of the token's owner. Required on Cloud, and not allowed on Data Center."""
    token: Token
    """An API token on Cloud, or a personal access token on Data Center."""
    project: Annotated[str, _shaped(r"[A-Z]\w*", "write the project's key, such as HW")]
    """The project key, such as `HW`."""
    issue_type: str = "Task"
    """The type of a new issue. Its create screen must have Description and Labels."""
    labels: Annotated[
        list[Annotated[str, _shaped(r"\S{1,255}", "a Jira label is one word")]],
        BeforeValidator(one_or_many),
    ] = []
    """Extra labels for each new issue."""
    fields: Annotated[
        dict[str, JsonValue], _without("project", "issuetype", "summary", "description", "labels")
    ] = {}
    """More fields for a new issue, as the REST API takes them. Write a number as `!!int 3`."""
    done_statuses: _Names = Field(default=["Done", "Resolved", "Closed", "Completed"], min_length=1)
    """The statuses of the category Done that mean repaired, in the account's language."""
    done_resolutions: _Names = ["Done", "Fixed"]
    """The resolutions that mean repaired. With `[]`, the status alone decides."""
    search_lag: Duration = Field(default=5 * MINUTE, gt=0)

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if self.edition == "cloud" and not self.user:
            raise ValueError(
                "Jira Cloud needs user, the email address that the token belongs to. "
                "For a Jira of your own, set edition: dataCenter"
            )
        if self.edition == "dataCenter" and self.user:
            raise ValueError("Jira Data Center takes a personal access token alone: leave out user")
        return self


class GitHub(Polled):
    url: _Site = "https://api.github.com"
    """The API's address. For Enterprise Server, `https://HOST/api/v3`."""
    token: Token
    """A personal access token that may read and write Issues. An app's token does not work."""
    repository: Annotated[
        str, _shaped(r"[\w-]+/(?!\.+$)[\w.-]+", "write owner/name, such as example/hardware")
    ]
    """The repository, as `owner/name`."""
    labels: _Names = []
    """Labels for each new issue. The account needs push access."""
    assignees: _Names = []
    """Assignees for each new issue. The account needs push access."""


class ServiceNow(Polled):
    url: _Site
    """The instance's address."""
    user: _User | None = None
    """The account. Set this and `password`, or `apiKey`."""
    password: Token | None = None
    """The password, without spaces."""
    api_key: Token | None = None
    """An API key, instead of `user` and `password`."""
    table: Annotated[str, _shaped(r"\w+", "write the table's name, such as incident")] = "incident"
    """A table that extends `task`. Except for `incident`, also set `doneStates` and `doneCodes`."""
    assignment_group: (
        Annotated[str, _shaped(r"[0-9a-f]{32}", "write the group's sys_id, not its name")] | None
    ) = None
    """The `sys_id` of the group that gets each new record."""
    fields: Annotated[
        dict[str, str], _without("short_description", "description", "correlation_id")
    ] = {}
    """More fields for a new record, as stored values and not as labels."""
    journal: Literal["work_notes", "comments"] = "work_notes"
    """Where nodeward writes its updates. The caller sees `comments` too."""
    done_states: _States = Field(default=["6", "7"], min_length=1)
    """The numbers of the states that mean repaired. nodeward closes a record with the first."""
    done_codes: _Names = [
        "Solution provided",
        "Resolved by change",
        "Solved (Permanently)",
        "Solved Remotely (Permanently)",
    ]
    """The close codes that mean repaired. nodeward uses the first. With `[]`, the state decides."""
    dismissed_states: _States = ["8"]
    """The states that mean closed with no repair. Any other inactive record counts as that too."""
    reopen_state: _State = "2"
    """The state of a reopened record."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.user) != bool(self.password) or bool(self.user) == bool(self.api_key):
            raise ValueError("give either user and password, or apiKey")
        if self.table != "incident" and not {"done_states", "done_codes"} <= self.model_fields_set:
            raise ValueError(
                f"set doneStates and doneCodes for {self.table}: the defaults are for incident, "
                "and the same number means something else in another table"
            )
        return self


class Tickets(DriverChoice):
    group = TRACKERS

    webhook: TicketWebhook | None = None
    """Post tickets to your own URL. nodeward cannot see when they are done."""
    jira: Jira | None = None
    """Open Jira issues."""
    github: GitHub | None = None
    """Open GitHub issues."""
    servicenow: ServiceNow | None = None
    """Open ServiceNow records."""

    @model_validator(mode="after")
    def _is_one_tracker(self) -> Self:
        if len(self.drivers) > 1:
            raise ValueError(f"give only one of {', '.join(self.driver_keys())}")
        return self
