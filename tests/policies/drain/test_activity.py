"""What the drain tells the coordinator and the workflow, with stand-ins for all that it calls."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from math import inf
from types import SimpleNamespace

import pytest
from temporalio.testing import ActivityEnvironment

from nodeward.activities import drain as drain_module
from nodeward.activities.drain import DrainActivities
from nodeward.activities.steps import WaitReporter
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.model.reasons import Reason
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation.activities import DrainInput, ForceInput, Result, Target
from nodeward.policies.spec.drains import DrainPlan

FREE, KEPT = Pod("ns", "free", "free"), Pod("ns", "kept", "kept")
HUNG = Pod("ns", "hung", "hung", terminating=True, grace_ends=1)


# Temporal's clock, which is far behind the worker's.
STARTED = 1000
MOMENT = timedelta(milliseconds=4)


def started(memo=()):
    place, at = ActivityEnvironment(), datetime.fromtimestamp(STARTED, UTC)
    place.info = replace(place.info, started_time=at, heartbeat_details=memo)
    return place


class World:
    """The scheduler, its watch and the coordinator, which refuses the third clearance."""

    def __init__(self, *pods):
        self.pods, self.inventory, self.clearances = list(pods), Inventory(), []
        hold = Hold("incident", [], 0, "boot", Gpus())
        self.inventory.put("n", Node("n", "uid", boot_id="boot", cordoned=True, hold=hold))

    async def drain(self, begin_by=0, memo=(), **rules):
        target = Target("n", "uid", "incident", "boot", time.time() + 2, 0)
        deadlines = DrainDeadlines(DrainPlan(**rules), began=100)
        asked = DrainInput(target, deadlines, [], 300, begin_by=begin_by)
        return await started(memo).run(DrainActivities(self, self).drain, asked)

    @asynccontextmanager
    async def watch_pods(self, _):
        yield self

    async def changed(self, within):
        await asyncio.sleep(0.005)

    async def read(self, name):
        return self.inventory.nodes[name]

    async def read_switch(self):
        return ""

    async def evict(self, pod):
        self.pods = [other for other in self.pods if other is KEPT or other is not pod]
        return "protected" if pod is KEPT else ""

    async def clearance(self, asked):
        self.clearances.append(asked.committed)
        return Reason("NoPermit") if len(self.clearances) == 3 else None

    async def signal_remediation(self, *_):
        pass


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(drain_module, "_AGAIN_EVERY", 0.01)


@pytest.mark.parametrize(
    ("pods", "disrupted", "emptied"),
    [
        ([KEPT], False, False),
        ([KEPT, FREE], True, False),
        ([replace(FREE, owned=False)], False, False),
        ([replace(FREE, terminating=True, evicted_at=100)], True, True),
        # Somebody else evicted it, before this drain was due.
        ([replace(FREE, terminating=True, evicted_at=50)], False, False),
    ],
)
async def test_a_blocked_drain_keeps_asking_and_says_how_far_it_is(pods, disrupted, emptied):
    world = World(*pods)
    outcome = await world.drain()
    assert world.clearances == [emptied] * 3
    assert (outcome.result, outcome.disrupted) == (Result.REFUSED, disrupted)


@pytest.mark.parametrize(
    ("pods", "rules", "result"),
    [
        ([HUNG, FREE], {}, Result.HUNG),
        ([HUNG, KEPT], {}, Result.REFUSED),
        ([HUNG], {"hungPods": "wait"}, Result.REFUSED),
        ([HUNG, FREE], {"mode": "finish"}, Result.PATIENT),
    ],
)
async def test_a_hung_pod_is_passed_over_and_no_other_is(pods, rules, result):
    outcome = await World(*pods).drain(**rules)
    assert (outcome.result, outcome.pods) == (result, [HUNG] * (result is Result.HUNG))


@pytest.mark.parametrize(("lasts", "evicted"), [(1000, 2 * 64), (0.05, 2 * 8)])
async def test_no_eviction_begins_on_an_old_clearance(monkeypatch, lasts, evicted):
    monkeypatch.setattr(drain_module, "_WAVE_LASTS", lasts)
    world, now = World(*(Pod("ns", f"p{n}", f"p{n}") for n in range(200))), [0.0]
    clock = SimpleNamespace(time=time.time, monotonic=lambda: now[0])
    monkeypatch.setattr(drain_module, "time", clock)
    evict = world.evict

    async def evict_slowly(pod):
        await asyncio.sleep(0)
        now[0] += 0.1
        return await evict(pod)

    world.evict = evict_slowly
    outcome = await world.drain()
    assert (outcome.result, 200 - len(world.pods)) == (Result.REFUSED, evicted)


async def test_a_pod_that_the_policy_leaves_in_place_is_not_evicted():
    agent = Pod("agents", "agent", "agent")
    world = World(agent, FREE)
    outcome = await world.drain(leaveInPlace=[{"namespaces": ["agents"]}])
    assert (outcome.result, world.pods) == (Result.DONE, [agent])


async def test_refused_checkpoint_requests_are_not_all_sent_again_and_again():
    world, asked = World(*(Pod("ns", f"p{n}", f"p{n}", gpus=1) for n in range(100))), []

    async def refuse(pod, *_):
        asked.append(pod)
        return "forbidden"

    activities = DrainActivities(world, world)
    activities._extras = SimpleNamespace(gangs=SimpleNamespace(ask_checkpoint=refuse))
    deadlines = SimpleNamespace(wants_checkpoint=lambda _: True, request="r")
    target = Target("n", "uid", "incident", "boot", time.time() + 2, 0)
    drain = drain_module._Drain(DrainInput(target, deadlines, [], 300), inf, WaitReporter())
    until = {pod.uid: 0 for pod in world.pods}
    for _ in range(2):
        assert len(await activities._ask_for_checkpoints(drain, world.pods, until)) == 100
    assert len(asked) <= 102


async def test_a_try_that_starts_after_its_reading_has_expired_evicts_nothing():
    world = World(FREE)
    outcome = await world.drain(begin_by=STARTED - 1)
    assert (outcome.reason.code, world.pods) == ("ReadingTooOld", [FREE])
    assert (await world.drain(begin_by=STARTED + 60)).result is Result.DONE


async def test_a_late_try_finishes_a_drain_that_has_begun():
    world = World(FREE, replace(HUNG, evicted_at=101))
    await world.drain(begin_by=STARTED - 1)
    assert FREE not in world.pods


async def test_a_late_try_goes_on_if_the_heartbeats_say_that_the_drain_has_begun():
    world, beats, place = World(KEPT), [], started()
    place.on_heartbeat, place.info = beats.append, replace(place.info, heartbeat_timeout=MOMENT)
    target = Target("n", "uid", "incident", "boot", time.time() + 2, 0)
    asked = DrainInput(target, DrainDeadlines(DrainPlan(), began=100), [], 300)
    await place.run(DrainActivities(world, world).drain, asked)
    world = World(FREE)
    await world.drain(begin_by=STARTED - 1, memo=[asdict(beats[-1])])
    assert not world.pods


async def test_a_forced_drain_that_starts_late_deletes_nothing():
    world = World(FREE)
    world.delete = world.evict
    target = Target("n", "uid", "incident", "boot", time.time() + 2, 0)
    force = DrainActivities(world, world).force
    outcome = await started().run(force, ForceInput(target, [FREE], STARTED - 1))
    assert (outcome.reason.code, world.pods) == ("ReadingTooOld", [FREE])
    await started().run(force, ForceInput(target, [FREE], STARTED + 60))
    assert not world.pods


@pytest.mark.parametrize(
    ("deleted_ago", "grace", "gives_up"), [(61, 60, True), (0, 60, False), (301, 3600, True)]
)
async def test_a_pod_deleted_late_on_a_node_that_is_not_ready_keeps_its_grace(
    deleted_ago, grace, gives_up
):
    now = time.time()
    world = World(replace(HUNG, grace=grace, grace_ends=now - deleted_ago + grace))
    world.inventory.put("n", replace(world.inventory.nodes["n"], ready=False))
    drain = DrainActivities(world, world)
    asked = DrainInput(Target("n", "uid", "i", "boot", 0, 0), DrainDeadlines(DrainPlan()), [], 300)
    assert drain._is_stranded(asked, now - 600, world.pods) is gives_up
