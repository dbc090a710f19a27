"""A retry takes the steps that the person was shown, and no harsher one."""

from nodeward.model.incidents import Phase, Verb
from nodeward.policies.coordinator.machine import CommandReceived
from nodeward.policies.messages import Request
from tests.builders import LOST, PCIE
from tests.policies.site import Site


def test_a_worse_fault_after_an_abort_shows_in_its_steps():
    site = Site(1, rules={PCIE: {"runbook": "reset"}})
    site.fire("n0", fault=PCIE, gpu="0")
    site.ask(Verb.ABORT, "n0")
    site.run()
    assert "reboot" not in site.view("n0").retry_steps
    site.fire("n0", fault=LOST)
    site.run()
    assert (site.view("n0").phase, site.done) == (Phase.ABORTED, [("cordon", "n0")])
    assert "reboot" in site.view("n0").retry_steps


def test_one_that_only_verifies_again_climbs_no_rung():
    site = Site(1)
    site.fire("n0")
    site.run(until=lambda: site.doing("n0") == "verify")
    site.ask(Verb.ABORT, "n0")
    assert site.view("n0").retry_steps == ("verify", "uncordon")
    site.broken = {"n0"}
    site.ask(Verb.RETRY, "n0")
    site.run()
    assert (site.count("powerCycle"), site.ticketed) == ({}, {"n0"})


def test_one_that_overtakes_a_release_verifies_the_node():
    site = Site(1)
    site.broken = {"n0"}
    site.fire("n0")
    site.run()
    verbs = Verb.RELEASE, Verb.RETRY
    site.tell(*(CommandReceived(verb, Request(verb, ["n0"], "on-call")) for verb in verbs))
    site.run()
    assert (site.held, site.view("n0").phase) == (["n0"], Phase.AWAITING_REPAIR)


def test_a_command_that_is_too_late_to_stop_a_release_hides_no_fault():
    site = Site(1)
    site.broken = {"n0"}
    site.fire("n0")
    site.run()
    site.ask(Verb.RELEASE, "n0")
    assert site.doing("n0") == "uncordon"
    site.ask(Verb.REPAIRED, "n0")
    site.run()
    assert (site.held, site.view("n0").reason) == ([], "FiringAfterRelease")
