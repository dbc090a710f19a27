"""What gets a thread, and when."""

from nodeward.model.approvals import Approval
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from nodeward.policies.notifications import topics
from tests.policies.coordinator.world import World


def chatty(*given, **policy):
    return World(*given, setup={"has_chat": True}, **policy)


def told(world):
    """The subjects, or kinds, of the threads that were updated since the last call."""
    updated, world.chat = world.chat, []
    return updated


def test_a_fault_gets_a_thread_once_it_has_lasted_and_never_if_it_is_planned_or_ignored():
    world = chatty(rule={"durationTime": "1m"}, rules={"GPUPCIeError": {"enableCheck": False}})
    world.ask(Verb.MAINTENANCE, "n1", seconds=3600)
    world.fire("n0", "n1")
    world.fire("n2", fault="GPUPCIeError")
    assert told(world) == []
    world.wait(60)
    assert told(world) == ["n0"]
    assert told(world) == []


def test_a_thread_rests_between_edits_unless_its_buttons_change_and_ends_with_its_incident():
    world = chatty()
    world.fire("n0")
    told(world)
    world.report("n0", Phase.DRAINING)
    assert told(world) == []
    world.report("n0", Phase.AWAITING_APPROVAL, approval=Approval("a", Step.REBOOT, world.now + 9))
    assert told(world) == ["n0"]
    world.finish("n0")
    assert told(world) == ["n0"]
    assert not world.state.threads


def test_a_slow_storm_stops_getting_threads_and_later_faults_get_them_again():
    world = chatty(100)
    for node in world.nodes[:60]:
        world.fire(node)
        told(world)
        world.wait(1)
    kinds = [thread.kind for thread in world.state.threads.values()]
    assert kinds == ["incident"] * topics.MOST_THREADS + ["digest"]
    world.wait(600)
    world.fire("n99")
    assert "n99" in told(world)


def test_a_storm_of_approvals_is_asked_a_few_at_a_time():
    world = chatty(200, rule={"approve": ["cordon"]})
    world.fire(*world.nodes)
    asked = [subject for subject in told(world) if subject != "digest"]
    assert len(asked) == topics.MOST_QUESTIONS
    assert world.ask(Verb.APPROVE, asked[0], approval=world.view(asked[0]).approval.id).accepted
    assert len({*told(world)} - {*asked, "digest"}) == 1


def test_a_message_that_is_refused_holds_up_no_other():
    world = chatty()
    world.chat_refuses = "n0"
    world.fire("n0", "n1")
    world.wait(1)
    assert told(world)[:2] == ["n0", "n1"]
    world.chat_refuses = ""
    world.wait(2)
    assert told(world) == ["n0"]
    assert not world.state.channel.error


def test_a_stop_and_an_incident_of_the_same_millisecond_have_a_thread_each():
    world = chatty(breaker={"maxFaulted": 3})
    world.fire(*world.nodes[:4])
    assert sorted(told(world)) == ["gpu", *world.nodes[:4]]
