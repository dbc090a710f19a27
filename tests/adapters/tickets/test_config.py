"""The `tickets` section."""

import pytest

from nodeward.adapters.registry import open_services
from nodeward.config.loading import load_config
from nodeward.errors import ConfigError

SITE = "url: 'https://tracker.example.com'"
JIRA = f"{SITE}, token: hunter2, project: HW"
GITHUB = "token: hunter2, repository: example/hardware"
NOW = f"{SITE}, apiKey: hunter2"


@pytest.fixture
def load(tmp_path):
    def load(tickets):
        file = tmp_path / "nodeward.yaml"
        rest = "clusters: [{name: prod, kubernetes: {}}]\npolicies: p.yaml"
        file.write_text(f"{rest}\ntickets: {{{tickets}}}")
        return load_config(file)

    return load


@pytest.mark.parametrize(
    ("tickets", "complaint"),
    [
        (f"github: {{{GITHUB}}}, servicenow: {{{NOW}}}", "only one of"),
        (f"jira: {{{JIRA}}}", "needs user"),
        (f"jira: {{{JIRA}, user: a, edition: dataCenter}}", "leave out user"),
        (f"jira: {{{JIRA} OR x, user: a}}", "the project's key"),
        (f"jira: {{{JIRA}, user: a, labels: [two words]}}", "one word"),
        (f"jira: {{{JIRA}, user: a, fields: {{labels: [x]}}}}", "fills in labels"),
        ("github: {token: hunter2, repository: example/..}", "owner/name"),
        (f"github: {{{GITHUB}, url: 'https://a:hunter2@example.com'}}", "the address alone"),
        (f"github: {{{GITHUB}, searchLag: 0}}", "more than 0"),
        (f"servicenow: {{{SITE}, password: hunter2}}", "either user and password"),
        (f"servicenow: {{{NOW}, table: sc_task}}", "set doneStates and doneCodes"),
        (f"servicenow: {{{NOW}, doneStates: Resolved}}", "the state's number"),
        (f"servicenow: {{{NOW}, assignmentGroup: Hardware}}", "sys_id"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(load, tickets, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        load(tickets)
    assert "hunter2" not in str(raised.value)


async def test_a_tracker_is_polled_every_five_minutes_and_none_is_needed(load):
    config = load(f"github: {{{GITHUB}}}")
    async with open_services(config) as services:
        assert services.tracker.poll_every == 300 and "hunter2" not in repr(config)
    async with open_services(load("")) as services:
        assert services.tracker is None


def test_a_jira_field_can_be_a_number(load):
    jira = load(f"jira: {{{JIRA}, user: a, fields: {{a: !!int 3, b: 3}}}}").tickets.jira
    assert jira.fields == {"a": 3, "b": "3"}
