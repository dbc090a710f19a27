"""With open budgets, remediations start only as fast as the earlier ones get on."""

import pytest

from nodeward.model.incidents import Verb
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import remediations
from tests.policies.site import Site

OPEN = {"maxHealConcurrency": 99, "maxHealNodesPerHour": 99, "maxHealNodesPerDay": 99}


def storm():
    site = Site(40, nodeHealingPolicy=OPEN | {"maxUnavailable": 99}, breaker={"maxFaulted": 99})
    site.fire(*site.nodes)
    assert (len(site.permitted), len(site.remediations)) == (40, 32)
    return site


def test_the_rest_start_once_the_first_wait_in_a_step():
    site = storm()
    for node in list(site.remediations):
        site.step(node)
    assert all(site.waiting_for(node) for node in site.nodes if node not in site.remediations)
    assert len(site.remediations) == 32
    for node in list(site.remediations)[:8]:
        site.step_waits(node, Reason("DrainBlocked", detail="a budget"))
    assert len(site.remediations) == 40


def test_the_rest_start_with_no_event_once_the_first_have_not_moved_for_a_while():
    site = storm()
    for node in list(site.remediations):
        while site.doing(node) != "reboot":
            # The steps all end at the same moment.
            site.now -= 1
            site.step(node)
    assert len(site.remediations) == 32
    assert min(site.state.pending.timers) <= site.now + 3
    site.wait(3)
    assert len(site.remediations) == 40


def test_a_command_is_not_held_back():
    site = storm()
    site.ask(Verb.RELEASE, last := next(n for n in site.nodes if n not in site.remediations))
    assert site.doing(last) == "uncordon"


@pytest.mark.parametrize(("nodes", "heartbeat"), [(3, 8), (4, 240)])
@pytest.mark.parametrize("wait", ["awaitBoot", "verify"])
def test_many_nodes_that_only_wait_send_few_heartbeats(monkeypatch, wait, nodes, heartbeat):
    monkeypatch.setattr(remediations, "_MANY_PERMITS", 3)
    site = Site(nodes, nodeHealingPolicy=OPEN | {"maxUnavailable": 99}, breaker={"maxFaulted": 99})
    site.fire(*site.nodes)
    site.run(until=lambda: site.doing("n0") == "reboot")
    assert [one.heartbeat for one in site.running["n0"].values()] == [8]
    site.run(until=lambda: site.doing("n0") == wait)
    assert [one.heartbeat for one in site.running["n0"].values()] == [heartbeat]
