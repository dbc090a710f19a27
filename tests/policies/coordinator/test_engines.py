"""Two engines with different policies work for one cluster."""

import pytest

from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.engines import Announcement
from nodeward.policies.coordinator.state import Setup
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.strictest import strictest
from tests.builders import LOST, spec
from tests.policies.coordinator.world import World


def other_engine(digest="other", pool="gpu", limits=None, **policy):
    setup = Setup(digest, limits=Limits.model_validate(limits or {}))
    return Announcement("other", setup, {pool: Spec.model_validate(spec(**policy))})


@pytest.mark.parametrize("digest", ["0", "z"])
@pytest.mark.parametrize(
    ("stricter", "held", "permitted"),
    [
        ({"budget": {"maxHealNodesPerHour": 1}}, 5, 1),
        ({"budget": {"maxHealConcurrency": 2}}, 5, 2),
        ({"budget": {"maxUnavailable": 3}}, 3, 3),
        ({"budget": {"maxUnavailable": None, "maxHealConcurrency": 1}}, 2, 1),
        ({"budget": {"minAvailable": "90%"}}, 1, 1),
        ({"budget": {"topology": [{"label": "rack", "maxHealConcurrency": 1}]}}, 0, 0),
        ({"limits": {"maxHealNodesPerDay": 2}}, 5, 2),
        ({"breaker": {"maxFaulted": "30%"}}, 0, 0),
        ({"dryRun": True}, 0, 0),
        ({"rule": {"enableHealing": False}}, 0, 0),
        ({"rule": {"durationTime": None}}, 0, 0),
        ({"unhealthyConditions": []}, 0, 0),
        ({"maintenanceWindows": [{"start": "2:00", "end": "2:01", "timeZone": "UTC"}]}, 5, 0),
        ({"drain": {"mode": "finish"}}, 5, 0),
        ({"nodeSelector": {"matchLabels": {"rack": "r1"}}}, 0, 0),
        ({"pool": "renamed"}, 0, 0),
    ],
    ids=str,
)
def test_the_stricter_holds_and_the_status_says_so(stricter, held, permitted, digest):
    world = World()
    world.tell(other_engine(digest, **stricter))
    world.fire(*world.nodes[:5])
    assert (len(world.held), len(world.permitted)) == (held, permitted)
    assert any("different policies" in warning for warning in world.status().warnings)


def test_a_looser_engine_changes_nothing():
    world = World(budget={"maxHealConcurrency": 1}, rule={"approve": ["reboot"]})
    world.tell(other_engine())
    world.fire("n0", "n1")
    assert world.permitted == ["n0"]
    assert Step.REBOOT in world.assignment["n0"].approve


def test_it_holds_for_as_long_as_its_engine_answers_and_no_longer():
    world, strict = World(), other_engine(budget={"maxHealConcurrency": 1})
    world.tell(strict)
    world.fire("n0", "n1")
    for _ in range(20):
        world.tell(strict)
        world.wait(5)
        assert world.permitted == ["n0"]
    # It may be restarting.
    for _ in range(18):
        world.wait(5)
        assert world.permitted == ["n0"]
    for _ in range(10):
        world.wait(5)
    assert (world.permitted, world.status().warnings) == (["n0", "n1"], [])


def test_an_outage_of_temporal_does_not_count_as_silence():
    world, strict = World(), other_engine(budget={"maxHealConcurrency": 1})
    world.tell(strict)
    world.wait(15)
    world.wait(600)
    world.fire("n0", "n1")
    assert world.permitted == ["n0"]


def test_engines_that_agree_are_not_asked_again_and_again():
    world = World()
    same = Announcement("other", world.node_cache.engine.setup, world.policies.specs)
    world.tell(same)
    called = world.state.roll_call
    for _ in range(10):
        world.wait(15)
    assert (world.state.roll_call, len(world.state.engines)) == (called, 2)
    assert world.status().warnings == []


def test_a_fault_type_that_only_one_policy_defines_is_only_reported():
    own = {"type": "Own", "matchers": [{"matchLabels": {"a": "b"}}], "runbook": "mine"}
    runbook = {"name": "mine", "steps": ["cordon", "verify", "uncordon"]}
    one = Spec.model_validate(spec(unhealthyConditions=[own, {"type": LOST}], runbooks=[runbook]))
    other = Spec.model_validate(spec(unhealthyConditions=[{"type": LOST}]))
    for pair in ((one, other), (other, one)):
        combined, conflicts = strictest(*pair, 10)
        assert (combined.condition("Own").acts, combined.condition(LOST).acts) == (False, True)
        assert conflicts == ["runbooks"]
