"""What each role may see and change, through the real application and coordinator."""

import json
import re
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import httpx
import pytest
from fastapi.openapi.utils import get_openapi
from pydantic import SecretStr, ValidationError

from nodeward.config.models import Config
from nodeward.config.roles import Role
from nodeward.config.slack import Slack
from nodeward.model.rollouts import Order, RolloutRequest
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.machine import RolloutReceived
from nodeward.server import sessions
from nodeward.server.app import create_app
from nodeward.server.buttons import Buttons
from nodeward.server.clusters import Cluster
from nodeward.server.operator import OperatorService
from nodeward.server.routes import RULES, Rule
from nodeward.views.chat import Click
from tests.builders import LOST, spec
from tests.policies.coordinator.world import World
from tests.policies.remediation.workflow import Workflow
from tests.server.page.site import WorldWorkflows, as_live

GRANTS = {
    "viewer": {"role": "viewer"},
    "operator": {"role": "operator"},
    "admin": {"role": "admin"},
    "admin-of-a": {"role": "admin", "clusters": ["lab"], "pools": ["a"]},
    "admin-of-far": {"role": "admin", "clusters": "far"},
}
CONFIG = {
    "apiToken": "shared",
    "personalTokens": {"released": "released"}
    | {name: {"token": name, **grant} for name, grant in GRANTS.items()},
    "trustedProxy": {
        "header": "X-User",
        "addresses": "127.0.0.1",
        "groupsHeader": "X-Groups",
        "groups": GRANTS,
    },
    "clusters": [{"name": name, "kubernetes": {}} for name in ("lab", "far")],
    "policies": ["policy.yaml"],
}
PAGE = {"X-Nodeward-Page": "1", "Sec-Fetch-Site": "same-origin"}
HEAL = {"verb": "heal", "fault": LOST}


class Workflows(WorldWorkflows):
    async def change_rollout(self, asked):
        self.world.answers = []
        self.world.tell(RolloutReceived("update", asked))
        return self.world.answers[0]


class Fleet:
    """Two clusters. Each has the pools a and b, with two nodes in each."""

    def __init__(self, **world):
        self.lab, self.far = worlds = [
            World(0, setup={"remedies": [Step.REBOOT]}, **world) for _ in "12"
        ]
        self.clusters = clusters = []
        for name, one in zip(("lab", "far"), worlds, strict=True):
            one.state.cluster = name
            one.save()
            for node in ("a1", "a2", "b1", "b2"):
                one.add(f"{name}-{node}", pool=node[0], gpu="yes")
            one.set_policies(a=spec("a"), b=spec("b"))
            one.inventory.loaded.set()
            clusters.append(Cluster(name, one.inventory, Workflows(one)))
        policies = self.lab.policies
        as_live(policies, CONFIG)
        self.operator = OperatorService(clusters, policies)
        self.app = create_app(policies.config, clusters, policies, None)
        self.app.include_router(Buttons(SimpleNamespace(), None).router)
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(self.app), base_url="http://a")

    async def call(self, who, route, body=None):
        headers = {"Authorization": f"Bearer {who}"} if isinstance(who, str) else who
        path = route if route.startswith("/") else f"/api/v1/{route}"
        return await self.http.request("POST" if body else "GET", path, json=body, headers=headers)

    async def code(self, *asked):
        return (await self.call(*asked)).status_code

    async def json(self, *asked):
        return (await self.call(*asked)).raise_for_status().json()


@pytest.fixture
def fleet():
    return Fleet()


def in_groups(*groups):
    return [("X-User", "on-call"), *(("X-Groups", group) for group in groups), *PAGE.items()]


async def test_every_route_has_a_rule_and_one_without_serves_nobody(fleet):
    paths = get_openapi(title="", version="1", routes=fleet.app.routes)["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert len(routes) > 10
    assert routes <= {route.replace(":path", "") for route in RULES}
    assert all(rule for route, rule in RULES.items() if " /api/" in route)

    fleet.app.get("/api/v1/new")(lambda: "served")
    assert await fleet.code("admin", "new") == 403


async def test_a_viewer_changes_nothing_and_is_offered_nothing(fleet):
    fleet.lab.fire("lab-a1")
    for route in (route[5:] for route in RULES if route.startswith("POST /api")):
        reply = await fleet.call("viewer", route, {"any": "thing"})
        assert (route, reply.status_code) == (route, 403)
        assert "needs the role" in reply.text
    for who, actions in (("viewer", []), ("operator", ["abort"])):
        status = await fleet.json(who, "status")
        node = await fleet.json(who, "nodes/lab-a1")
        assert status["incidents"][0]["actions"] == node["incident"]["actions"] == actions
        session = await fleet.json(who, "/session")
        assert (session["role"], "pause" in session["may"]) == (who, who == "operator")
        assert status["pools"][0]["may"] == node["may"] == session["may"]


async def test_some_things_are_for_admins_and_released_tokens_are_admins(fleet):
    for route, body in (
        ("rollouts/start", {"name": "lab/r", "selector": "pool=a"}),
        ("rollouts/change", {"name": "r", "verb": "resume"}),
        ("commands", {"verb": "release", "node": "lab-a1"}),
        ("pause", {"paused": True, "all": True}),
        ("pause", {"paused": False, "all": True}),
    ):
        reply = await fleet.call("operator", route, body)
        assert (reply.status_code, "needs the role admin" in reply.text) == (403, True)
        assert await fleet.code("released", route, body) == 200
    assert await fleet.code("operator", "rollouts/change", {"name": "r", "verb": "cancel"}) == 200


async def press(fleet, role, action, **value):
    chat = SimpleNamespace(role_of=AsyncMock(return_value=role), whisper=AsyncMock())
    click = Click(action=action, value=json.dumps(value), user="U0A", user_name="", channel="")
    await Buttons(chat, fleet.operator)._handle(chat, click)
    return chat.whisper.await_args.args[1]


async def test_an_approver_in_slack_is_an_operator(fleet):
    fleet.lab.fire("lab-a1")
    fleet.lab.pause(pool="")
    node = {"node": "lab/lab-a1", "incident": fleet.lab.state.incidents["lab-a1"].id}
    for action, value in (
        ("release", {"verb": "release", **node}),
        ("resume", {"paused": False, "all": True}),
        ("rollout-resume", {"name": "lab/r", "verb": "resume"}),
    ):
        answer = await press(fleet, Role.OPERATOR, action, **value)
        assert answer.startswith("Nothing was done. This needs the role admin")
    assert "Aborted" in await press(fleet, Role.OPERATOR, "abort", verb="abort", **node)
    assert fleet.lab.state.all_paused
    await press(fleet, Role.ADMIN, "resume", paused=False, all=True)
    assert not fleet.lab.state.all_paused


@pytest.mark.parametrize(
    ("admins", "paused", "said"), [(None, True, True), (None, False, False), ([], True, False)]
)
async def test_status_says_when_slack_cannot_resume(fleet, admins, paused, said):
    slack = Slack(botToken="t", signingSecret="s", channel="C1", approvers="U1", admins=admins)
    fleet.lab.policies.config = fleet.lab.policies.config.model_copy(update={"slack": slack})
    fleet.lab.pause(paused, pool="")
    assert ("slack.admins" in (await fleet.call("admin", "status")).text) == said


async def test_only_an_admin_of_its_pool_dismisses_the_faults_of_a_node_that_is_not_held(fleet):
    fleet.lab.fire("lab-b2")
    fleet.lab.pause(pool="")
    fleet.lab.fire("lab-a1", "lab-b1")
    before = fleet.lab.state.incidents["lab-b1"].id
    repaired = {"verb": "repaired", "selector": "gpu"}
    replies = await fleet.json(in_groups("operator,admin-of-a"), "commands", repaired)
    answers = {reply["subject"]: reply["message"] for reply in replies}
    assert answers["lab-a1"].startswith("Fault dismissed")
    assert answers["lab-b1"].startswith("Nothing was done")
    assert answers["lab-b2"].startswith("It will be verified")
    assert fleet.lab.state.incidents["lab-b1"].id == before


async def test_a_node_that_changed_its_pool_does_not_show_the_other_pools_remediation(fleet):
    workflow = Workflow()
    workflow.reach("reboot")
    earlier = workflow.machine
    fleet.lab.last_remediations = {"lab-a1": earlier}
    for pool, who, is_shown in (
        ("b", "admin-of-a", False),
        ("b", "viewer", True),
        ("a", "admin-of-a", True),
    ):
        earlier.state.assignment.pool = pool
        assert bool((await fleet.json(who, "nodes/lab-a1"))["timeline"]) == is_shown


async def test_a_narrowed_caller_sees_no_other_name():
    fleet = Fleet(limits={"maxHealConcurrency": 1})
    fleet.lab.fire("lab-b1")
    fleet.lab.fire("lab-a1")
    fleet.far.fire("far-a1")
    fleet.lab.ask("maintenance", "lab-b2", seconds=60)
    fleet.lab.pause(pool="b")
    wide = RolloutRequest("start", "wide", "admin", order=Order([["lab-a2", "lab-b2"]]))
    fleet.lab.tell(RolloutReceived("update", wide))
    assert "taken by lab-b1" in (await fleet.call("admin", "nodes/lab-a1")).text

    for route in ("status", "fleet", "selection?selector=gpu", "nodes/lab-a1"):
        shown = (await fleet.call("admin-of-a", route)).text
        assert "lab-a1" in shown
        assert [word for word in ("lab-b", "far", "wide", '"b"', "ool b") if word in shown] == []
        assert not re.search(r"\blab\b", (await fleet.call("admin-of-far", route)).text)
    missing = await fleet.call("admin-of-a", "nodes/lab-b3")
    for route in ("nodes/lab-b1", "nodes/far/far-a1", "rollouts/wide", "status?selector=pool=b"):
        reply = await fleet.call("admin-of-a", route)
        assert (reply.status_code, reply.text) == (403, missing.text)


async def test_a_route_that_does_not_narrow_is_closed_to_a_narrowed_caller(fleet, monkeypatch):
    monkeypatch.setitem(RULES, "GET /api/v1/new", Rule(Role.VIEWER))
    fleet.app.get("/api/v1/new")(lambda: "served")
    assert await fleet.code("admin-of-far", "new") == 403
    assert await fleet.code("viewer", "new") == 200


async def test_a_narrowed_caller_changes_nothing_outside(fleet):
    await fleet.json("admin", "rollouts/start", {"name": "far/wide", "selector": "gpu"})
    for route, body in (
        ("commands", HEAL | {"node": "lab-b1"}),
        ("commands", HEAL | {"node": "far-a1"}),
        ("pause", {"paused": True, "pool": "lab/b"}),
        ("pause", {"paused": True, "pool": "far/a"}),
        ("pause", {"paused": True, "all": True}),
        ("rollouts/change", {"name": "wide", "verb": "cancel"}),
        ("rollouts/start", {"name": "r", "selector": "pool=b"}),
    ):
        assert (body, await fleet.code("admin-of-a", route, body)) == (body, 403)
    smuggled = {"name": "r", "selector": "gpu", "racks": [["lab-b1"]]}
    assert await fleet.code("admin-of-a", "rollouts/start", smuggled) == 400

    plan = await fleet.json("admin-of-a", "rollouts/plan", {"name": "r", "selector": "gpu"})
    assert plan["racks"] == [["lab-a1", "lab-a2"]]
    replies = await fleet.json("admin-of-a", "commands", HEAL | {"selector": "gpu"})
    assert [reply["subject"] for reply in replies] == ["lab-a1", "lab-a2"]
    await fleet.json("admin-of-far", "pause", {"paused": True, "all": True})
    assert (bool(fleet.lab.state.all_paused), bool(fleet.far.state.all_paused)) == (False, True)


async def test_a_narrowed_caller_cannot_take_the_name_of_another_pools_rollout(fleet):
    await fleet.json("admin", "rollouts/start", {"name": "lab/old", "selector": "pool=b"})
    fleet.lab.pause(pool="b")
    reply = await fleet.call("admin-of-a", "rollouts/plan", {"name": "old", "selector": "gpu"})
    assert (reply.status_code, "is taken" in reply.text) == (400, True)


async def test_a_narrowed_caller_hears_that_the_chat_is_down(fleet):
    fleet.lab.state.channel.error = "Slack does not answer"
    assert "Slack does not answer" in (await fleet.call("admin-of-a", "status")).text


async def test_each_of_a_persons_groups_gives_its_role_only_in_its_own_place(fleet):
    person = in_groups("staff, viewer,admin-of-a")
    fleet.lab.fire("lab-a1", "lab-b1")
    status = await fleet.json(person, "status")
    assert [i["actions"] for i in status["incidents"]] == [["abort"], []]
    assert ["pause" in pool["may"] for pool in status["pools"]] == [True, False, False, False]
    assert await fleet.json(person, "selection?selector=gpu&verb=heal") == [
        "lab/lab-a1",
        "lab/lab-a2",
    ]
    assert await fleet.code(person, "commands", {"verb": "abort", "node": "lab-b1"}) == 403
    assert await fleet.code(person, "commands", {"verb": "abort", "node": "lab-a1"}) == 200


async def test_the_proxy_gives_no_role_without_a_listed_group(fleet):
    adds_token = [("Authorization", "Bearer shared")]
    for headers in (
        in_groups(),
        in_groups("staff"),
        in_groups("admin", "viewer"),
        in_groups("staff") + adds_token,
        [("X-User", "twice"), *in_groups("admin"), *adds_token],
    ):
        assert await fleet.code(headers, "status") == 403


async def test_a_sign_in_has_the_role_of_its_token(fleet):
    assert (await fleet.json(PAGE, "/session", {"token": "viewer"}))["may"] == []
    assert await fleet.code(PAGE, "status") == 200
    assert await fleet.code(PAGE, "pause", {"paused": True, "pool": "lab/a"}) == 403
    fleet.http.cookies.clear()
    own = sessions.seal("admin", SecretStr("viewer"), time.time())
    assert await fleet.code({"Cookie": f"{sessions.COOKIE}={own}"}, "status") == 401


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"token": "t"}, "required"),
        ({"token": "shared", "role": "viewer"}, "used twice"),
        ({"token": "t", "role": "viewer", "pools": None}, "pools is empty"),
        ({"token": "t", "role": "viewer", "pools": []}, "at least 1"),
        ({"token": "t", "role": "viewer", "clusters": ["lap"]}, "not in clusters"),
    ],
)
def test_a_role_that_would_not_hold_is_refused(given, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Config.model_validate(CONFIG | {"personalTokens": {"team": given}})


def test_groups_need_a_token_so_that_no_program_goes_round_the_proxy():
    with pytest.raises(ValidationError, match="needs apiToken"):
        Config.model_validate(CONFIG | {"apiToken": None, "personalTokens": {}})
