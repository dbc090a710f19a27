"""The status filters and pages on the server, and waits for no coordinator."""

import asyncio
import time

import pytest

from nodeward.adapters.temporal.replica import Patience, Replica
from nodeward.cli import display
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.incidents import Phase
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.model.protocol import Cursor, Page
from nodeward.policies.fleet.messages import FleetRules
from nodeward.policies.spec.budgets import Limits
from nodeward.server import status
from nodeward.views.status import incident_view
from tests.builders import HOT, LOST
from tests.server.test_roles import Fleet


def with_incidents():
    fleet = Fleet()
    for world, node, fault in (
        (fleet.lab, "lab-b2", LOST),
        (fleet.far, "far-a1", HOT),
        (fleet.lab, "lab-a1", LOST),
        (fleet.far, "far-b1", LOST),
    ):
        fleet.lab.now = fleet.far.now = world.now + 1
        world.fire(node, fault=fault, ago=900)
        world.report(node, Phase.NEEDS_PERSON if node == "far-b1" else Phase.DRAINING)
    return fleet


fleet = pytest.fixture(with_incidents, name="fleet")
# For the tests that only read.
shared = pytest.fixture(with_incidents, name="shared", scope="module")


@pytest.mark.parametrize(
    ("query", "nodes", "total"),
    [
        ("", "lab-a1 lab-b2 far-a1 far-b1", 4),
        ("limit=3", "far-b1 lab-b2 far-a1", 4),
        ("limit=2&offset=3", "lab-a1", 4),
        ("limit=0", "", 4),
        ("cluster=far", "far-a1 far-b1", 2),
        ("pool=a&limit=1", "far-a1", 2),
        ("phase=needs-person,queued&phase=rebooting", "far-b1", 1),
        (f"fault={HOT}", "far-a1", 1),
        ("search=LAB/+devicelost+drain+b2", "lab-b2", 1),
        ("selector=pool=b&offset=1", "lab-b2", 2),
    ],
)
async def test_filters_and_pages(shared, query, nodes, total, monkeypatch):
    built = []
    monkeypatch.setattr(status, "incident_view", lambda *a: built.append(a) or incident_view(*a))
    shown = await shared.json("viewer", f"status?{query}")
    assert ([one["node"] for one in shown["incidents"]], shown["total"]) == (nodes.split(), total)
    assert len(built) == len(nodes.split())
    assert shown["counts"] == {"needs-person": 1, "draining": 1 if "cluster" in query else 3}


@pytest.mark.parametrize(
    "query", ["cluster=fa", "pool=c", "phase=drain", "fault=GPULost", "limit=-1", "offset=x"]
)
async def test_a_wrong_filter_is_no_all_clear(shared, query):
    assert await shared.code("viewer", f"status?{query}") in (400, 404)


async def test_a_narrowed_caller_counts_and_finds_only_their_own(shared):
    shown = await shared.json("admin-of-a", "status?limit=9&withNodes=true")
    assert (shown["total"], shown["counts"]) == (1, {"draining": 1})
    assert shown["nodesByPhase"] == {"lab": {"draining": ["lab-a1"]}}
    for query in ("cluster=far", "pool=b", "pool=c"):
        assert await shared.code("admin-of-a", f"status?{query}") == 403


async def test_the_fleets_budgets_are_added_up_for_whoever_sees_every_cluster(
    fleet, monkeypatch, capsys
):
    limits = Limits.model_validate({"maxHealConcurrency": 5, "maxHealNodesPerDay": 9})
    monkeypatch.setattr(Config, "fleet", FleetRules(["lab", "far"], limits))
    display.show(display.status(await fleet.json("viewer", "status")))
    assert "maxHealConcurrency 4/5, maxHealNodesPerDay 4/9" in capsys.readouterr().out
    for who, route in (("viewer", "status?cluster=far"), ("admin-of-a", "status")):
        assert (await fleet.json(who, route))["fleetBudgets"] == {}


async def test_a_cordon_whose_decision_was_lost_makes_the_list_incomplete(fleet):
    assert (await fleet.json("viewer", "status"))["incomplete"] == []
    hold = Hold("lost", ["Check"], 0, "boot", Gpus())
    fleet.clusters[1].inventory.nodes["far-9"] = Node("far-9", "uid", cordoned=True, hold=hold)
    shown = await fleet.json("viewer", "status")
    assert shown["incomplete"] == ["far"]
    assert "has cordoned far-9 in far" in " ".join(shown["warnings"])


class Coordinator:
    """Answers a real replica, once it is let."""

    def __init__(self, workflows):
        self.world, self.free, self.error = workflows.world, asyncio.Event(), ""
        self.replica = workflows.replica = Replica(self.world.state.cluster, self.query)
        self.replica.borrow = self.borrow

    async def query(self, _):
        await self.free.wait()
        if self.error:
            raise ServiceError(self.error)
        return Page([], Cursor("r"))

    async def borrow(self, _):
        return self.world.state


@pytest.fixture
async def far(fleet, monkeypatch):
    for patience in ("_FOR_A_PAGE", "_FOR_ALL"):
        monkeypatch.setattr(status, patience, Patience(*[0.01] * 4))
    yield (far := Coordinator(fleet.clusters[1].workflows))
    far.free.set()


async def test_a_cluster_that_is_slow_or_down_holds_up_no_other(fleet, far):
    async def seen():
        shown = await asyncio.wait_for(fleet.json("viewer", "status?limit=9"), 5)
        return shown["total"], shown["incomplete"], " ".join(shown["warnings"])

    total, incomplete, warnings = await seen()
    assert (total, incomplete, "far is left out" in warnings) == (2, ["far"], True)
    far.free.set()
    assert (await seen())[:2] == (4, [])
    far.error = "No worker answers."
    total, incomplete, warnings = await seen()
    assert (total, incomplete, far.error in warnings) == (2, ["far"], True)


@pytest.mark.parametrize(
    ("page", "age", "incomplete"), [("limit=9", 5, []), ("limit=9", 40, ["far"]), ("", 5, ["far"])]
)
async def test_a_busy_cluster_is_shown_as_of_its_last_decision(fleet, far, page, age, incomplete):
    far.replica.follow(fleet.far.state, {})
    far.replica._as_of = time.monotonic() - age
    # A decision is under way.
    fleet.far.state.incidents["far-a1"].phase = Phase.CLOSED
    del fleet.far.state.incidents["far-b1"]
    shown = await fleet.json("viewer", f"status?{page}&cluster=far")
    assert {one["phase"] for one in shown["incidents"]} == {"needs-person", "draining"}
    assert shown["incomplete"] == incomplete
    assert "far is busy or slow, so this is its state of" in shown["warnings"][0]
