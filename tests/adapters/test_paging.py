"""What PagerDuty and a webhook are sent, and what is said when they refuse."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from temporalio.testing import ActivityEnvironment

from nodeward.activities.paging import PagingActivities
from nodeward.adapters.cautions import nobody_is_told
from nodeward.adapters.registry import open_services
from nodeward.config.models import Config
from nodeward.model.links import Links
from nodeward.model.reasons import Reason
from nodeward.policies.notifications.needs import Need
from nodeward.policies.notifications.pages import Page
from nodeward.policies.notifications.paging import PageUpdate
from tests.adapters.chat.slack_kit import serving

SECRET = "5ec2e7" * 5 + "00"
HOOK = {"webhook": {"url": "https://hooks.test"}}
SLACK = {"botToken": "xoxb-1", "signingSecret": "s", "channel": "C1", "approvers": ["U1"]}


def config(**keys):
    least = {"clusters": [{"name": "lab", "kubernetes": {}}], "policies": ["policy.yaml"]}
    return Config.model_validate(least | keys)


@asynccontextmanager
async def paging(kind, status=202, reply=None, headers=None):
    got = []

    async def handler(request):
        got.append((await request.json(), request.headers.get("Authorization")))
        return web.json_response(reply or {}, status=status, headers=headers)

    async with serving(handler) as url:
        keys = {"url": url + SECRET, "routingKey" if kind == "pagerduty" else "token": SECRET}
        async with open_services(config(paging={kind: keys})) as services:
            yield services.pager, got


async def send(pager, key="node/1/0", node="n0", count=1, urgent=True):
    need = Need(key, urgent, Reason("NodeAsks", node=node, faults=["GPUDeviceLost"]), None, node)
    update = PageUpdate(key, Page(urgent, 0), [need] * count, count)
    activities = PagingActivities(pager, "lab", Links("https://fleet.test"))
    return await ActivityEnvironment().run(activities.send, update)


@pytest.mark.parametrize(("urgent", "severity"), [(True, "critical"), (False, "warning")])
async def test_pagerduty_gets_events_within_its_limits(urgent, severity):
    async with paging("pagerduty") as (pager, got):
        for count in (20, 0):
            assert not (await send(pager, "k" * 300, "n" * 400, count, urgent)).error
    (trigger, _), (resolve, _) = got
    assert (trigger["event_action"], trigger["routing_key"]) == ("trigger", SECRET)
    assert (trigger["payload"]["severity"], trigger["payload"]["source"]) == (severity, "lab")
    assert len(trigger["payload"]["summary"]) <= 1024 and len(key := trigger["dedup_key"]) <= 255
    assert resolve == {"routing_key": SECRET, "event_action": "resolve", "dedup_key": key}


async def test_a_webhook_gets_the_page_and_its_end():
    async with paging("webhook") as (pager, got):
        await send(pager)
        await send(pager, count=0)
    (trigger, login), (resolve, _) = got
    assert trigger == {
        "event": "trigger",
        "key": "nodeward/lab/node/1/0",
        "cluster": "lab",
        "urgent": True,
        "summary": "[lab] n0 waits for an approval (GPUDeviceLost)",
        "details": ["n0 waits for an approval (GPUDeviceLost)."],
        "nodes": ["n0"],
        "link": "https://fleet.test/#node=lab/n0",
    }
    assert (resolve, login) == ({"event": "resolve", "key": trigger["key"]}, f"Bearer {SECRET}")


@pytest.mark.parametrize("kind", ["pagerduty", "webhook"])
@pytest.mark.parametrize("status", [400, 401, 503])
async def test_a_refusal_is_told_with_no_secret(kind, status, caplog):
    async with paging(kind, status, {"errors": [f"Invalid routing key {SECRET}"]}) as (pager, _):
        result = await send(pager)
    assert f"127.0.0.1 answered {status}" in result.error
    assert ("Invalid routing key" in result.error) == (kind == "pagerduty")
    assert (f"under paging.{kind}" in result.error) == (status == 401)
    ours = [record.message for record in caplog.records if record.name.startswith("nodeward")]
    assert ours and SECRET not in f"{result} {ours}"


async def test_a_rate_limit_is_obeyed():
    async with paging("pagerduty", 429, headers={"Retry-After": "30"}) as (pager, got):
        waits = [(await send(pager)).retry_after for _ in range(2)]
    assert (waits, len(got)) == ([pytest.approx(30, abs=5)] * 2, 1)


@pytest.mark.parametrize(("kind", "sent"), [("pagerduty", ["resolve"]), ("webhook", [])])
async def test_a_check_pages_nobody(kind, sent):
    async with paging(kind) as (pager, got):
        assert await pager.check() == []
    assert [body["event_action"] for body, _ in got] == sent


async def test_a_check_finds_a_key_that_is_refused():
    async with paging("pagerduty", 400, {"message": "Invalid routing key"}) as (pager, _):
        (problem,) = await pager.check()
    assert "Invalid routing key. Check routingKey" in problem


@pytest.mark.parametrize("keys", [{}, {"tickets": HOOK}, {"slack": SLACK}, {"paging": HOOK}])
def test_it_says_when_nobody_will_be_told(keys):
    assert bool(nobody_is_told(config(**keys))) == (not keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"paging": {}}, "exactly one of pagerduty"),
        ({"paging": HOOK | {"pagerduty": {"routingKey": SECRET}}}, "exactly one of pagerduty"),
        ({"jobOwners": {"a": HOOK}}, "namespaces"),
        ({"jobOwners": {"a": {"namespaces": "a"}}}, "exactly one of slackChannel"),
        ({"jobOwners": {"a": {"namespaces": "a", "slackChannel": "C1"}}}, "the slack section"),
    ],
)
def test_a_config_that_would_tell_nobody_is_refused(keys, words):
    with pytest.raises(ValueError, match=words):
        config(**keys)
