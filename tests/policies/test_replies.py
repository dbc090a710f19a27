"""A reply says what has really changed, and a person's reason is kept."""

import json

import pytest

from nodeward.model.incidents import Verb
from nodeward.policies.coordinator.pauses import Pause, stop_of
from nodeward.policies.coordinator.replies import outcome_of_resume
from nodeward.views import temporal_ui
from nodeward.views.sentences import text
from tests.builders import LOST, spec
from tests.policies.coordinator.world import World
from tests.policies.site import Site


def resume(world, pool="", stop=""):
    accepted, said = outcome_of_resume(world.state, Pause(False, "on-call", pool, stop))
    assert world.state == world._read_back
    return accepted, [reason.code for reason in said]


def reply(world, *asked, **more):
    return text(world.ask(*asked, **more).reason)


def test_a_resume_says_what_stays_paused():
    world = World(2)
    assert resume(world, "gpu") == (True, ["NothingToResume"])
    world.pause()
    assert resume(world, "gpu") == (True, ["PauseLifted"])
    world.pause(pool="")
    assert resume(world, stop=stop_of(world.state, "")) == (
        True,
        ["PauseLiftedInPart", "PoolPaused"],
    )
    assert resume(world, "gpu") == (True, ["PauseLiftedInPart", "AllPaused"])
    assert resume(world) == (True, ["PauseLifted"])
    assert resume(world, stop="older") == (False, ["ResumeOutdated"])
    world.pause(False, pool="")
    world.state.switch = "The ConfigMap exists."
    world.save()
    assert resume(world) == (False, ["NotResumed", "PausedByConfigMap"])


def test_a_resume_speaks_of_a_breaker_only_if_it_resets_one():
    world = World(breaker={"maxFaulted": "20%"})
    world.fire(*world.nodes)
    assert resume(world, "gpu") == (True, ["BreakerReset"])
    world.pause(pool="")
    stop = stop_of(world.state, "")
    assert resume(world, stop=stop) == (True, ["PauseLiftedInPart", "BreakerTripped"])


def test_a_reply_speaks_of_the_cordon_that_is_there():
    world = World(4)
    world.change("n1", cordoned=True)
    world.fire("n0", "n1")
    world.pause()
    world.fire("n2")
    assert reply(world, Verb.ABORT, "n0").endswith("It stays cordoned.")
    assert reply(world, Verb.ABORT, "n2").endswith("The node still takes jobs.")
    assert reply(world, Verb.RELEASE, "n1").endswith("It stays cordoned.")
    assert reply(world, Verb.MAINTENANCE, "n3") == "It was not in maintenance."


def test_a_reply_promises_no_heal_that_cannot_begin():
    world = World(3)
    assert reply(world, Verb.HEAL, "n0", fault=LOST).endswith("budgets.")
    world.pause()
    assert "Pool gpu is paused" in reply(world, Verb.HEAL, "n1", fault=LOST)
    world.set_policies(gpu=spec(dryRun=True))
    assert "dry run" in reply(world, Verb.HEAL, "n2", fault=LOST)


@pytest.mark.parametrize("step", ["cordon", "reboot"])
@pytest.mark.parametrize(
    "verb",
    [Verb.APPROVE, Verb.DENY, Verb.ABORT, Verb.RETRY, Verb.HEAL, Verb.RELEASE, Verb.REPAIRED],
)
def test_the_reason_is_in_the_audit_log_and_the_timeline(verb, step):
    site = Site(1, rule={"approve": [step]})
    site.fire("n0")
    site.run()
    asked = site.view("n0").approval.id
    if verb in (Verb.RETRY, Verb.HEAL):
        site.ask(Verb.ABORT, "n0")
    incident, remediation = site.state.incidents["n0"], site.remediations.get("n0")
    assert site.ask(verb, "n0", approval=asked, fault=LOST, reason="see OPS-7").accepted
    site.run()
    assert any(entry.by and entry.reason.params.get("why") == "see OPS-7" for entry in site.audit)
    if verb in (Verb.DENY, Verb.ABORT):
        assert "(reason: see OPS-7)" in site.waiting_for("n0")
    if remediation:
        assert "OPS-7" in temporal_ui.show_remediation(remediation.state).details
        marks = temporal_ui.mark_notes(remediation.state, [], site.now)
        assert sum("on-call" in m.summary and "see OPS-7" in m.summary for m in marks) == 1
    elif verb not in (Verb.RELEASE, Verb.REPAIRED):
        assert any("see OPS-7" in text(note.reason) for note in incident.notes)


def test_a_summary_fits_temporal_and_stays_text():
    world = World(1)
    world.tell(Pause(True, "on-call", "gpu", reason="`[a](b)" + "故" * 290))
    (mark,) = temporal_ui.mark_commands(world.audit, world.now)
    assert len(json.dumps(mark.summary)) < 360
    assert mark.summary.startswith("`on-call: Pool gpu is paused") and mark.summary.count("`") == 2
