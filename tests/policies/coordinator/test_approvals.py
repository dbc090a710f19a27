"""The approval of a cordon, and buttons that are out of date."""

from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.views.sentences import text
from tests.builders import ECC, LOST
from tests.policies.coordinator.world import World


def asking():
    world = World(rules={LOST: {"approve": ["cordon"]}})
    world.fire("n0")
    return world, world.view("n0").approval.id


def test_an_unanswered_cordon_is_reminded_of_then_raises_an_alarm_and_can_be_asked_again():
    world, first = asking()
    for _ in range(3):
        world.wait(world.wake_at - world.now)
    done = [entry.action for entry in world.audit]
    assert done == ["fault-seen", "approval-asked", "reminded", "reminded", "escalated"]
    assert (world.view("n0").phase, world.view("n0").actions) == (Phase.NEEDS_PERSON, [Verb.RETRY])
    assert not world.ask(Verb.APPROVE, "n0", approval=first).accepted
    world.wait(HOUR)
    assert "cannot be cordoned" in world.status().warnings[0]

    world.ask(Verb.RETRY, "n0")
    assert not world.held
    world.ask(Verb.APPROVE, "n0", approval=world.view("n0").approval.id)
    assert world.held == ["n0"]


def test_a_denied_cordon_does_not_cover_a_worse_fault():
    world, request = asking()
    world.ask(Verb.DENY, "n0", approval=request)
    assert "on-call has already answered" in text(
        world.ask(Verb.APPROVE, "n0", approval=request).reason
    )
    assert not world.held
    world.fire("n0", fault=ECC)
    assert world.held == ["n0"]


def test_nobody_is_asked_while_the_cordon_could_not_be_written():
    world = World(rule={"approve": ["cordon"]})
    world.pause()
    world.fire("n0")
    assert (world.view("n0").phase, world.view("n0").approval) == (Phase.QUEUED, None)


def test_a_command_about_what_is_out_of_date_is_refused_unless_it_is_a_stop():
    world = World()
    world.fire("n0")
    seen = {"incident": world.view("n0").id, "turn": world.view("n0").turn}
    assert world.ask(Verb.REPAIRED, "n0", **seen).accepted
    assert not world.ask(Verb.REPAIRED, "n0", **seen).accepted
    assert world.ask(Verb.ABORT, "n0", **seen).accepted
    assert not world.ask(Verb.ABORT, "n0", incident="an earlier one").accepted


def test_a_resume_that_cites_a_stop_lifts_no_other():
    world = World()
    world.pause()
    world.pause(pool="")
    (pool,) = world.status().pools
    world.pause(False, "gpu", pool.stop)
    world.pause(False, "", pool.stop)
    assert not world.state.all_paused
    assert world.state.pools["gpu"].paused
