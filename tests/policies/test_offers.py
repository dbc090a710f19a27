"""A card offers the commands that its text names, and they lead back to service."""

import json
import os
import random
import re

import pytest

from nodeward.cli import display
from nodeward.config.roles import Role
from nodeward.model.checks import Tally
from nodeward.model.incidents import Phase, Verb
from nodeward.model.links import Links
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import finished
from nodeward.policies.coordinator.offers import NAME_A_RESUME, NAMED
from nodeward.policies.coordinator.pauses import ONLY_CHECKS
from nodeward.policies.notifications.threads import Thread
from nodeward.server.access import role_for
from nodeward.views import cards
from nodeward.views.cards import incident_card
from nodeward.views.catalog import EVENTS, WAITS
from nodeward.views.models import NodeView
from nodeward.views.node import with_remediation
from nodeward.views.status import node_view, pool_views
from tests.builders import ECC, HOT, LOST
from tests.policies.checks.fleet import NCCL
from tests.policies.site import Site

# The first that is offered is what a person who wants the node back would press.
FORWARD = [Verb.APPROVE, Verb.BRING_BACK, Verb.HEAL, Verb.RETRY, Verb.REPAIRED, Verb.RELEASE]


def commands_in(text):
    return {*re.findall(r"`nodeward ([\w-]+)", text or "")} & {*Verb, "pause", "resume"}


def card_of(site, node="n0"):
    view = node_view(site.state, node, site.now)
    if machine := site.remediations.get(node):
        view = with_remediation(view, machine.state)
    thread = Thread("incident", node, Reason("NodeIncident", node=node, faults=[]))
    return incident_card(view, thread, pool_views(site.state, site.now), Links())


def press(site, verb):
    view = site.view("n0")
    seen = {
        "approval": view.approval.id if view.approval else "",
        "fault": view.fault_to_heal or "",
    }
    answer = site.ask(verb, "n0", incident=view.id, turn=view.turn, **seen)
    assert answer.accepted, (verb, view, answer)


def check_roles(card):
    for button in card.buttons:
        action = re.sub(r"-\d+$", "", button.action) + "-all" * ("all" in json.loads(button.value))
        assert button.for_admins == (role_for(action) is Role.ADMIN), button


def check_cards_about_many_nodes(site):
    """Returns the command of each button, which must be those that its card's summary names."""
    offered = set()
    for thread in site.state.threads.values():
        if thread.kind == "incident" or thread.ended_at:
            continue
        card = getattr(cards, f"{thread.kind}_card")(site.state, thread, site.now)
        commands = set()
        for button in card.buttons:
            body = json.loads(button.value)
            verb = re.sub(r"-\d+$", "", button.action).replace("-", " ")
            subject = body.get("pool") or body.get("name") or "--all"
            commands.add(f"{verb} {subject.removeprefix('lab/')}")
        lines = [card.summary, *(line for part in card.chapters for line in part.lines)]
        named = re.findall(r"`nodeward (?!show|status)([^`]+)`", " ".join(lines))
        assert sorted(named) == sorted(commands), lines
        check_roles(card)
        offered |= commands
    return offered


def test_a_digest_and_a_stop_name_their_buttons():
    site = Site(14, setup={"has_chat": True}, rule={"approve": ["cordon"]})
    site.fire(*site.nodes)
    assert "pause gpu" in check_cards_about_many_nodes(site)
    site.pause(pool="gpu")
    assert check_cards_about_many_nodes(site) == {"resume gpu"}
    site.pause(pool="")
    assert check_cards_about_many_nodes(site) == {"resume gpu", "resume --all"}


def test_a_tripped_breaker_names_its_button():
    site = Site(4, setup={"has_chat": True}, breaker={"maxFaulted": 2})
    site.fire(*site.nodes)
    assert check_cards_about_many_nodes(site) == {"resume gpu"}


def test_a_rollout_names_its_buttons():
    site = Site(3, setup={"has_chat": True})
    running, paused = (
        {f"rollout {v} kernel", "rollout cancel kernel"} for v in ("pause", "resume")
    )
    site.roll()
    assert check_cards_about_many_nodes(site) == running
    site.roll("pause")
    assert check_cards_about_many_nodes(site) == paused


def test_a_rollout_leaves_its_nodes_commands_to_the_nodes_card():
    site = Site(3, setup={"has_chat": True}, rule={"approve": ["reboot"]})
    site.roll()
    site.run()
    assert site.view("n0").actions == [Verb.APPROVE, Verb.DENY]
    assert check_cards_about_many_nodes(site) == {"rollout pause kernel", "rollout cancel kernel"}
    said = site.rollout().waiting_for
    assert "approval to reboot" in said and said.endswith(
        "`nodeward show n0` says what you can do."
    )


def test_nodes_that_cannot_be_cordoned_are_listed_without_their_commands():
    site = Site(2, setup={"has_chat": True})
    site.pause(pool="gpu")
    site.fire("n0")
    site.wait(86400)
    assert "alarm" in {thread.kind for thread in site.state.threads.values()}
    assert check_cards_about_many_nodes(site) == {"resume gpu"}


def test_a_take_out_is_shown_without_internal_names():
    site = Site(1)
    site.ask(Verb.TAKE_OUT, "n0", reason="a fan")
    site.run()
    view = node_view(site.state, "n0", site.now).model_dump(mode="json")
    assert (view["incident"]["faults"], view["nextSteps"]) == (["TakenOut"], ["awaitReturn"])
    shown = "\n".join(display.node(view))
    assert "Planned work: Take-out" in shown and "Next: wait until it is brought back" in shown
    card = cards.incident_card(
        NodeView(**view),
        Thread("incident", "n0", Reason("NodeIncident", node="n0", faults=["TakenOut"])),
        [],
        Links(),
    )
    assert not re.search("TakenOut|awaitReturn|Faults:", f"{shown} {card}")


def test_a_stopped_check_has_a_button_that_runs_it_again():
    site = Site(2, setup={"has_chat": True}, checks=[NCCL])
    stopped = Reason("CheckStopped", nodes=[], detail="", check="nccl", pool="gpu")
    tally = site.state.pools["gpu"].checks["nccl"] = Tally(stopped=stopped)
    site.state.mark_all_dirty()
    site.save()
    site.wait(60)
    assert check_cards_about_many_nodes(site) == {"resume gpu"}
    (thread,) = site.state.threads.values()
    (button,) = cards.alarm_card(site.state, thread, site.now).buttons
    site.pause(False, stop=json.loads(button.value)["stop"])
    assert not tally.stopped


def check_card(site):
    if view := site.view("n0"):
        card = card_of(site)
        assert {button.action for button in card.buttons} == commands_in(card.summary)
        check_roles(card)
        on_page = {*view.actions, *["resume"] * view.awaits_resume}
        assert on_page == commands_in(view.waiting_for)


def test_each_wait_has_a_button_for_each_command_in_its_wording():
    said = {code: commands_in(text) for code, text in (WAITS | EVENTS).items()}
    # These are only ever in a timeline, or in an alarm about many nodes.
    elsewhere = {code for code in said if code.endswith("Alarm")} | {"CordonedAgain"}
    for code in said.keys() - elsewhere:
        offered = {*NAMED.get(code, ()), *["resume"] * (code in NAME_A_RESUME)}
        assert offered == said[code], code


@pytest.mark.parametrize("aborted_at", ["the queue", "the approval", "the verification"])
def test_retry_goes_back_to_the_runbook_when_a_repair_by_hand_has_not_helped(aborted_at):
    asks = ["reboot"] * (aborted_at == "the approval")
    site = Site(2, rule={"approve": asks}, budget={"maxHealConcurrency": 1})
    site.broken.add("n0")
    if aborted_at == "the queue":
        site.fire("n1")
    site.fire("n0", xid="79")
    if aborted_at == "the queue":
        assert site.view("n0").reason == "NoFreeSlot"
    else:
        site.run(until=lambda: site.doing("n0") == "verify")
    for verb in (Verb.ABORT, Verb.REPAIRED):
        site.ask(verb, "n0")
        site.run()
    rebooted = site.count(Step.REBOOT)["n0"]
    assert site.view("n0").retry_steps == ("drain", "reboot", "verify", "uncordon")
    assert "back to the runbook: drain, reboot" in site.waiting_for("n0")
    assert "These steps follow: drain, reboot" in card_of(site).buttons[1].confirm

    site.broken.clear()
    press(site, Verb.RETRY)
    site.run()
    if aborted_at == "the approval":
        press(site, Verb.APPROVE)
        site.run()
    assert (site.count(Step.REBOOT)["n0"], site.view("n0")) == (rebooted + 1, None)


def test_when_retry_would_only_verify_the_card_says_so_and_offers_a_heal():
    site = Site(1)
    site.broken.add("n0")
    site.fire("n0", xid="79")
    site.run()
    view, card = site.view("n0"), card_of(site)
    assert (view.retry_steps, view.actions[-1]) == (("verify", "uncordon"), Verb.HEAL)
    assert json.loads(card.buttons[2].value)["fault"] == LOST
    assert card.facts["Ticket"] == "Open"


def test_a_node_that_waits_for_parts_is_offered_no_retry():
    site = Site(1)
    site.fire("n0", fault=ECC)
    site.run()
    assert site.view("n0").actions == [Verb.REPAIRED]
    check_card(site)


def test_a_repeat_offender_is_offered_no_retry():
    site = Site(1)
    for _ in range(3):
        site.fire("n0")
        site.run()
    assert site.view("n0").actions == [Verb.REPAIRED]


def test_a_retry_after_a_failed_repair_has_the_whole_ladder():
    site = Site(1)
    site.broken.add("n0")
    site.fire("n0", xid="79")
    site.run()
    for verb in (Verb.REPAIRED, Verb.RETRY):
        press(site, verb)
        site.run()
    assert site.count(Step.REBOOT) == site.count(Step.POWER_CYCLE) == {"n0": 2}


def test_a_card_says_what_runs_on_the_node():
    site = Site(1, rule={"approve": ["cordon", "reboot"]})
    site.fire("n0")
    assert "still takes jobs" in card_of(site).facts["Node"]
    press(site, Verb.APPROVE)
    site.run()
    card = card_of(site)
    assert (site.view("n0").approval.step, card.facts["Node"]) == (Step.REBOOT, "lab/n0, cordoned")
    assert ["No job runs on the node. It is drained."] in [part.lines for part in card.chapters]


def test_a_held_node_is_listed_even_with_no_fault():
    site = Site(1)
    site.ask(Verb.TAKE_OUT, "n0", reason="a fan")
    site.ask(Verb.BRING_BACK, "n0")
    site.ask(Verb.ABORT, "n0")
    site.run()
    assert (site.held, site.view("n0").actions) == (["n0"], [Verb.REPAIRED, Verb.RETRY])


def test_a_button_for_stopped_checks_lifts_no_later_pause():
    site = Site(1)
    site.pause()
    site.pause(False, stop=ONLY_CHECKS)
    assert site.status().pools[0].paused


def test_a_long_timeline_keeps_its_ends_and_a_storms_are_archived_in_parts(monkeypatch):
    monkeypatch.setattr(finished, "_NOTES_AT_EACH_END", 2)
    monkeypatch.setattr(finished, "_NOTES_IN_A_BATCH", 5)
    site = Site(2)
    site.fire("n0", "n1")
    site.run()
    site.wait(10)
    codes = [[note.reason.code for note in one.record.timeline] for one in site.finished.values()]
    assert codes == [["FaultSeen", "Cordoned", "NotesLeftOut", "Verified", "Uncordoned"]] * 2
    assert site.state.archives == 2


def walk(seed):
    dice = random.Random(seed)
    asks = dice.sample(["cordon", "drain", "reboot"], dice.choice([0, 0, 1, 2]))
    site = Site(1, rule={"approve": asks}, rules={HOT: {"enableHealing": False}})
    for trouble in (site.broken, site.blocked):
        trouble.update(["n0"] * (dice.random() < 0.4))
    for _ in range(14):
        throw, view = dice.random(), site.view("n0")
        if not view and throw < 0.8:
            site.fire("n0", fault=dice.choice([LOST, LOST, ECC, HOT]))
        elif not view or throw < 0.03:
            site.ask(Verb.TAKE_OUT, "n0", reason="a fan")
        elif throw < 0.4 and view.actions:
            press(site, dice.choice(view.actions))
        elif throw < 0.45:
            site.pause(dice.random() < 0.5)
        elif throw < 0.5:
            site.change("n0", cordoned=False)
        elif throw < 0.55:
            site.wait(86400)
        elif throw < 0.75:
            site.step("n0")
        else:
            site.run()
        check_card(site)
    return site


SEEDS = range(int(os.environ.get("WALKS", "100")))


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 9)) for n in SEEDS]
)
def test_no_state_is_a_dead_end(seed):
    """Once the machine is well, the buttons on its card bring it back."""
    site = walk(seed)
    site.broken.clear(), site.blocked.clear(), site.pause(False)
    for _ in range(12):
        site.run()
        check_card(site)
        if not (view := site.view("n0")) or view.phase is Phase.REPORTED:
            break
        if verb := next((verb for verb in FORWARD if verb in view.actions), None):
            press(site, verb)
        else:
            site.wait(86400)
    assert not site.held, site.view("n0")
