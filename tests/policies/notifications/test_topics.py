"""What gets a thread, and when."""

from nodeward.model.approvals import Approval
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from nodeward.policies.notifications import topics, updates
from tests.policies.coordinator.world import World


def tell(world, refusing=""):
    """Run every errand that is due. Returns the subjects, or kinds, of the threads."""
    topics.follow(world.state, world.now)
    told = []
    while errand := updates.next_update(world.state, world.now)[0]:
        updates.begin(world.state, errand)
        error = "invalid_blocks" if refusing and errand.thread.subject == refusing else ""
        updates.finish(world.state, errand, updates.ChatResult("ts", world.now, error))
        told.append(errand.thread.subject or errand.thread.kind)
    return told


def test_a_fault_is_news_once_it_has_lasted_and_never_if_it_is_planned_or_ignored():
    world = World(rule={"durationTime": "1m"}, rules={"GPUPCIeError": {"enableCheck": False}})
    world.ask(Verb.MAINTENANCE, "n1", seconds=3600)
    world.fire("n0", "n1")
    world.fire("n2", fault="GPUPCIeError")
    assert tell(world) == []
    world.wait(60)
    assert tell(world) == ["n0"]
    assert tell(world) == []


def test_a_thread_rests_between_edits_unless_its_buttons_change_and_ends_with_its_incident():
    world = World()
    world.fire("n0")
    tell(world)
    world.report("n0", Phase.DRAINING)
    assert tell(world) == []
    world.report("n0", Phase.AWAITING_APPROVAL, approval=Approval("a", Step.REBOOT, world.now + 9))
    assert tell(world) == ["n0"]
    world.finish("n0")
    assert tell(world) == ["n0"]
    assert not world.state.channel.threads


def test_a_slow_storm_stops_getting_threads_and_later_faults_get_them_again():
    world = World(100)
    for node in world.nodes[:60]:
        world.fire(node)
        tell(world)
        world.wait(1)
    kinds = [thread.kind for thread in world.state.channel.threads.values()]
    assert kinds == ["incident"] * topics.MOST_THREADS + ["digest"]
    world.wait(600)
    world.fire("n99")
    assert "n99" in tell(world)


def test_a_storm_of_approvals_is_asked_a_few_at_a_time():
    world = World(200, rule={"approve": ["cordon"]})
    world.fire(*world.nodes)
    asked = [subject for subject in tell(world) if subject != "digest"]
    assert len(asked) == topics.MOST_QUESTIONS
    assert world.ask(Verb.APPROVE, asked[0], approval=world.view(asked[0]).approval.id).accepted
    assert len({*tell(world)} - {*asked, "digest"}) == 1


def test_a_message_that_is_refused_holds_up_no_other():
    world = World()
    world.fire("n0", "n1")
    assert tell(world, refusing="n0") == ["n0", "n1"]
    world.wait(1)
    assert tell(world) == ["n0"]
    assert not world.state.channel.error
