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
    """A bearer token, sent with each event."""


class Polled(Section):
    """What the trackers that can be read have in common."""

    poll_every: Duration = Field(default=5 * MINUTE, gt=0)
    """How often a ticket is looked at, to learn whether it is done."""
    search_lag: Duration = Field(default=2 * MINUTE, gt=0)
    """How long a new ticket may take to be found. Until then, no second one is created."""


class Jira(Polled):
    url: _Site
    """The site, with its context path if it has one."""
    browse_url: _Site | None = None
    """Where people see issues, if `url` is a gateway for the API alone."""
    edition: Literal["cloud", "dataCenter"] = "cloud"
    """Jira Cloud, or a Jira of your own."""
    user: _User | None = None
    """The email address that the token belongs to. Cloud needs it, and Data Center takes none."""
    token: Token
    """An API token on Cloud, or a personal access token on Data Center."""
    project: Annotated[str, _shaped(r"[A-Z]\w*", "write the project's key, such as HW")]
    """The key of the project that gets the issues, such as `HW`."""
    issue_type: str = "Task"
    """The type of a new issue. Its create screen must have Description and Labels."""
    labels: Annotated[
        list[Annotated[str, _shaped(r"\S{1,255}", "a Jira label is one word")]],
        BeforeValidator(one_or_many),
    ] = []
    """Put on each new issue, beside nodeward's own."""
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
    """The repository that gets the issues, as `owner/name`."""
    labels: _Names = []
    """Put on each new issue. GitHub drops them unless the account may push."""
    assignees: _Names = []
    """Who is assigned to each new issue. These too need an account that may push."""


class ServiceNow(Polled):
    url: _Site
    """The instance's address."""
    user: _User | None = None
    """The account. Give this and `password`, or else `apiKey`."""
    password: Token | None = None
    """The account's password. It may hold no space."""
    api_key: Token | None = None
    """An API key, in place of `user` and `password`."""
    table: Annotated[str, _shaped(r"\w+", "write the table's name, such as incident")] = "incident"
    """Any table that extends `task`. All but `incident` need `doneStates` and `doneCodes` set."""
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
    """The state that nodeward sets to reopen a record."""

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
    """Post tickets to a URL of your own. nodeward then never learns that one is done."""
    jira: Jira | None = None
    """File tickets as Jira issues."""
    github: GitHub | None = None
    """File tickets as GitHub issues."""
    servicenow: ServiceNow | None = None
    """File tickets as ServiceNow records."""

    @model_validator(mode="after")
    def _is_one_tracker(self) -> Self:
        if len(self.drivers) > 1:
            raise ValueError(f"give only one of {', '.join(self.driver_keys())}")
        return self
