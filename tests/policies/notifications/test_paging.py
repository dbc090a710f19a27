"""Who is woken, once, and for how long: with both state machines and a pager that keeps pages."""

from dataclasses import replace

import pytest

from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.incidents import Phase, Verb
from nodeward.model.links import Links
from nodeward.model.tickets import TicketRef
from nodeward.policies.coordinator.pauses import spend_unknown
from nodeward.policies.notifications.paging import PageResult
from nodeward.views.pages import page_text
from tests.builders import ECC, LOST
from tests.policies.site import Site


class OnCall(Site):
    def __init__(self, nodes=3, has_tracker=True, **policy):
        # `woken` has the summary of each page that was not open before.
        self.open, self.woken, self.calls = {}, [], []
        self.pager, self.fails, self.loses_answers = "pager", lambda _: False, False
        super().__init__(nodes, setup={"pager": "pager", "has_tracker": has_tracker}, **policy)

    def let(self, seconds=15):
        """Let the steps run and the time pass, with each timer on time."""
        self.settle()
        self.run()
        until = self.now + seconds
        while self.now < until:
            self.wait(max(0, min([until, *self.state.pending.timers]) - self.now))
            self.run()

    def answer(self, verb, node):
        assert self.ask(verb, node, approval=self.view(node).approval.id).accepted

    def progresses(self, node, **changes):
        last = self.state.incidents[node].progress
        self.tell(replace(last, number=last.number + 1, **changes))

    def view(self, node):
        return next(one for one in self.status().incidents if one.node == node)

    def _run(self, activity, asked):
        if activity != "sendPage":
            return super()._run(activity, asked)
        self.calls.append(self.now)
        if self.fails(asked):
            return PageResult(self.pager, "pager.test answered 503")
        if asked.needs:
            page = page_text("lab", asked, Links())
            self.woken += [page.summary] * (asked.key not in self.open)
            self.open[asked.key] = page
        else:
            self.open.pop(asked.key, None)
        return PageResult(self.pager, "pager.test does not answer" * self.loses_answers)


def asking(nodes=3, steps=("reboot",), **more):
    site = OnCall(nodes, rule={"approve": [*steps]}, **more)
    site.fire("n0")
    return site


@pytest.mark.parametrize("step", ["cordon", "drain", "reboot"])
def test_an_approval_is_one_page_through_a_restart_and_its_expiry_until_it_is_answered(step):
    site = asking(steps=[step], timeouts={"approval": "2m", "cordon": "1h"})
    site.let()
    ((key, page),) = site.open.items()
    assert (page.urgent, page.nodes) == (True, ["n0"])
    assert "nodeward approve n0" in page.details[0]
    site.restart()
    site.let(3 * MINUTE)
    assert (site.view("n0").phase, [*site.open]) == (Phase.NEEDS_PERSON, [key])
    assert site.woken == ["[lab] n0 waits for an approval (GPUDeviceLost)"]
    assert len(site.calls) == 1
    site.ask(Verb.RELEASE, "n0")
    site.let()
    assert (site.open, site.state.pages, site.state.paged) == ({}, {}, {})


def test_a_denial_does_not_silence_the_next_question():
    site = OnCall(3, rules={LOST: {"approve": ["reboot"]}, ECC: {"approve": ["ticket"]}})
    site.fire("n0")
    site.let()
    site.answer(Verb.DENY, "n0")
    site.let()
    site.fire("n0", fault=ECC)
    site.let(MINUTE)
    assert (site.view("n0").phase, len(site.open)) == (Phase.AWAITING_APPROVAL, 1)


def test_each_question_after_an_answer_is_a_new_page_and_a_denial_is_none():
    site = asking(steps=["drain", "reboot"])
    site.let()
    # The first page is still open when the second question comes.
    site.fails = lambda _: True
    site.answer(Verb.APPROVE, "n0")
    site.let()
    site.fails = lambda _: False
    site.let(MINUTE)
    assert (len(site.woken), len(site.open)) == (2, 1)
    site.answer(Verb.DENY, "n0")
    site.let()
    assert (site.view("n0").phase, len(site.woken), site.open) == (Phase.NEEDS_PERSON, 2, {})


def test_a_slow_step_after_an_answer_is_no_new_question():
    site = asking()
    site.let()
    site.progresses("n0", approval=None)
    site.wait(5)
    assert not site.open


def test_a_heal_and_a_question_that_is_answered_at_once_wake_nobody():
    site = asking()
    site.run()
    site.answer(Verb.APPROVE, "n0")
    site.let()
    assert (site.count("release"), site.calls) == ({"n0": 1}, [])


@pytest.mark.parametrize(("has_tracker", "urgencies"), [(True, []), (False, [False])])
def test_a_wait_for_parts_is_paged_only_without_a_ticket_and_is_never_urgent(
    has_tracker, urgencies
):
    site = OnCall(has_tracker=has_tracker)
    site.fire("n0", fault=ECC)
    site.let(20 * MINUTE)
    assert site.view("n0").phase is Phase.AWAITING_REPAIR
    assert [page.urgent for page in site.open.values()] == urgencies


def test_a_ticket_that_does_not_arrive_is_paged_after_a_while():
    site = OnCall()
    site.fire("n0", fault=ECC)
    site.run()
    site.progresses("n0", ticket_error="it answered 503", filing=TicketRef())
    site.let(14 * MINUTE)
    assert not site.woken
    site.let(2 * MINUTE)
    assert site.woken == ["[lab] n0 needs hardware work, and has no ticket (GPUDoubleBitEccError)"]


def test_a_storm_is_one_page_that_grows_and_ends_with_its_last_node():
    site = asking(9, steps=["cordon"])
    site.wait(4)
    site.fire(*site.nodes[1:6])
    site.let()
    site.fire("n6", "n7")
    site.let(2 * MINUTE)
    ((storm, page),) = site.open.items()
    assert (len(site.woken), len(site.calls)) == (1, 2)
    assert page.summary.startswith("[lab] 8 problems need a person: n0 waits")
    # By now its page may be acknowledged and forgotten.
    site.let(20 * MINUTE)
    site.fire("n8")
    site.let()
    assert site.woken[1:] == ["[lab] n8 waits for an approval (GPUDeviceLost)"]
    for node in site.nodes[:8]:
        assert storm in site.open
        site.answer(Verb.DENY, node)
        site.let(2)
    assert [page.nodes for page in site.open.values()] == [["n8"]]


@pytest.mark.parametrize("gap", [15, 2 * MINUTE, 10 * MINUTE])
def test_a_storm_that_grows_slowly_is_one_page(gap):
    site = OnCall(6, rule={"approve": ["cordon"]}, timeouts={"approval": "1d", "cordon": "1d"})
    for node in site.nodes:
        site.fire(node)
        site.let(gap)
    site.answer(Verb.DENY, "n0")
    site.let(2 * MINUTE)
    assert len(site.woken) == 1
    assert [page.nodes[-1] for page in site.open.values()] == ["n5"]


def test_a_node_that_joined_a_page_gets_its_own_once_that_page_is_answered():
    site = asking()
    site.let()
    site.fire("n1")
    site.let()
    assert len(site.woken) == 1
    site.answer(Verb.APPROVE, "n0")
    site.let()
    assert site.woken[1:] == ["[lab] n1 waits for an approval (GPUDeviceLost)"]
    assert [page.nodes for page in site.open.values()] == [["n1"]]


def test_a_breaker_is_one_page_until_it_is_reset():
    site = OnCall(6, breaker={"maxFaulted": 2})
    site.fire(*site.nodes)
    site.let()
    assert site.woken == ["[lab] The breaker of pool gpu tripped"]
    site.pause(False)
    site.let()
    assert (len(site.woken), site.open) == (1, {})


def test_only_a_pause_that_the_engine_set_is_paged():
    site = OnCall()
    site.pause()
    site.fire("n0")
    site.let(2 * DAY)
    assert not site.woken
    site.state.all_paused = spend_unknown(site.state, site.now)
    site.state.mark_all_dirty()
    site.save()
    site.let()
    assert site.woken == ["[lab] Pool gpu is paused"]


def test_faulty_nodes_that_cannot_be_cordoned_are_paged():
    site = OnCall(budget={"maxUnavailable": 0})
    site.fire("n0", "n1")
    site.let(6 * MINUTE)
    assert site.woken == ["[lab] Faulty nodes of pool gpu cannot be cordoned"]


def test_only_a_rollout_that_stopped_itself_is_paged():
    site = OnCall()
    site.roll()
    site.roll("pause")
    site.let()
    assert not site.woken
    site.broken |= {*site.nodes}
    site.roll("resume")
    site.let()
    assert site.woken == ["[lab] The rollout kernel has stopped"]
    site.roll("cancel")
    site.let()
    assert not site.open


def test_a_dry_run_pages_nobody():
    site = asking(dryRun=True, breaker={"maxFaulted": 1})
    site.fire("n1", "n2")
    site.errors = []
    site.state.give_up_on("n0", ValueError(), site.now)
    site.state.errors.clear()
    site.state.mark_all_dirty()
    site.save()
    site.let(HOUR)
    assert not site.calls


def test_a_pager_that_is_down_delays_nothing_and_then_hears_what_is_still_true():
    site = asking()
    site.fails = lambda _: True
    site.fire("n1")
    site.let(3 * MINUTE)
    assert len(site.calls) < 18
    assert "The pager could not be updated: pager.test answered 503" in site.status().warnings[0]
    site.answer(Verb.APPROVE, "n0")
    site.run()
    assert site.count("release") == {"n0": 1}
    site.restart()
    site.fails = lambda _: False
    site.let(2 * MINUTE)
    assert site.woken == ["[lab] n1 waits for an approval (GPUDeviceLost)"]
    assert (len(site.state.pages), site.status().warnings) == (1, [])


def test_a_page_whose_answer_was_lost_is_not_doubled_and_is_resolved():
    site = asking()
    site.loses_answers = True
    site.let(30)
    assert len(site.calls) > len(site.woken) == 1
    site.answer(Verb.APPROVE, "n0")
    site.loses_answers = False
    site.let(MINUTE)
    assert (site.open, site.state.pages) == ({}, {})


def test_a_page_that_is_refused_holds_up_no_other_and_the_rate_is_kept():
    site = asking()
    site.fails = lambda asked: asked.needs[0].node == "n0"
    for node in ("n1", "n2"):
        site.let(16 * MINUTE)
        site.fire(node)
    site.let(20)
    assert [page.nodes for page in site.open.values()] == [["n1"], ["n2"]]
    assert min(b - a for a, b in zip(site.calls, site.calls[1:], strict=False)) >= 1


def test_open_pages_go_to_a_new_routing_key():
    site = asking()
    site.let()
    site.pager, site.open = "other", {}
    site.node_cache._set_up(replace(site.state.setup, pager="other"))
    site.let()
    assert [page.nodes for page in site.open.values()] == [["n0"]]
