"""From a fault to a card in Slack, and from a click to the node."""

from nodeward.lab.slack import APPROVER
from nodeward.model.nodes import GPU
from tests.builders import ECC, LOST, PCIE, alert
from tests.rig import until


def card_with(slack, action, words=""):
    return until(
        lambda: next((t for t in slack.threads if action in t.buttons and words in t.text), None)
    )


async def press(slack, rig, *button, user=APPROVER, socket=False):
    """Click, and return what the person is told in private."""
    heard = len(slack.whispers)
    url = None if socket else f"{rig.url}/webhooks/slack"
    assert await slack.click(*button, user=user, url=url) == 200
    await until(lambda: len(slack.whispers) > heard)
    assert slack.whispers[-1].user == user
    return slack.whispers[-1].text


async def test_a_card_tells_the_cost_and_the_first_approver_decides(rig, slack):
    slack.groups["S0SRE"] = ["U0SECOND"]
    config = {
        "slack": slack.settings | {"approvers": [APPROVER, "S0SRE"]},
        "links": {"temporalUi": rig.temporal.ui_url},
    }
    (machine,) = await rig.start(config=config, rule={"approve": ["drain"]})
    trainer = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: "4"}}}
    job = await rig.pod(machine, "llm", containers=[trainer])
    hostile = {"summary": "<!channel> <@U0CEO> " + "x" * 5000}
    await rig.fire(alert(LOST, machine, UUID="GPU-77", xid="79") | {"annotations": hostile})

    card = await card_with(slack, "approve")
    for words in (machine.name, LOST, "GPU-77", "Xid 79", f"{rig.name}-llm: 4 GPUs", "100 of 100"):
        assert words in card.text
    assert f"workflows/remediation%2F{rig.name}%2F{machine.name}" in " ".join(card.links)
    approve, deny = card.buttons["approve"], card.buttons["deny"]
    await until(lambda: slack.pings)
    assert "not among nodeward's approvers" in await press(slack, rig, approve, user="U0OTHER")
    assert job()

    assert "drain is approved" in await press(slack, rig, approve, user="U0SECOND")
    assert "U0SECOND) already sent another command" in await press(slack, rig, deny)
    await rig.released(machine)
    await until(lambda: "back in service" in card.text and not card.buttons)
    assert slack.threads == [card]
    assert any("U0SECOND) approved the drain" in reply.text for reply in card.replies)
    assert {*slack.pings} == {APPROVER, "S0SRE"}

    await rig.fire(alert(PCIE, machine))
    second = await card_with(slack, "approve", PCIE)
    assert f"{LOST}. Uncordoned" in second.text
    assert "That incident is over" in await press(slack, rig, approve)


async def test_over_socket_mode_a_card_reminds_expires_and_is_retried(rig, slack):
    (machine,) = await rig.start(
        config={"slack": slack.socket_settings},
        rule={"approve": ["reboot"]},
        timeouts={"approval": "2s"},
    )
    await rig.fire(alert(LOST, machine))
    card = await card_with(slack, "retry", "Nobody approved the reboot")
    assert "approve" not in card.buttons
    assert f"nodeward retry {machine.name}" in card.text
    await until(lambda: any("Reminder: the approval" in reply.text for reply in card.replies))
    assert machine.cordoned and not machine.reboots

    rig.write_policy(rule={"approve": ["reboot"]}, budget={"maxHealConcurrency": 7})
    await rig.until(lambda: rig.has_limit(7))
    retry = card.buttons["retry"]
    assert "tried again" in await press(slack, rig, retry, socket=True)
    assert "already sent another command" in await press(slack, rig, retry, socket=True)
    await card_with(slack, "deny")
    await press(slack, rig, card, "deny", socket=True)
    await card_with(slack, "repaired", "denied the reboot")
    await press(slack, rig, card, "repaired", socket=True)
    await rig.released(machine, reboots=0)


async def test_a_broken_slack_delays_only_its_messages_and_none_is_doubled(rig, slack):
    slack.is_down = True
    waiting, broken = await rig.start(
        2, config={"slack": slack.settings}, rules={LOST: {"approve": ["reboot"]}}
    )
    await rig.fire(alert(LOST, waiting), alert(ECC, broken))
    await rig.waits(waiting, phase="awaiting-approval")
    assert "denied" in await rig.cli("deny", "--selector", f"pool={rig.name}")
    assert any(
        "The chat could not be updated" in warning for warning in (await rig.status())["warnings"]
    )

    slack.lose_next_reply()
    slack.throttle(1, "conversations.history")
    slack.is_down = False
    await card_with(slack, "retry", waiting.name)
    await card_with(slack, "repaired", ECC)
    assert len(slack.threads) == 2


async def test_a_storm_is_one_digest_and_a_resume_lifts_only_its_own_trip(rig, slack):
    machines = await rig.start(
        14,
        config={"slack": slack.settings},
        breaker={"maxFaulted": "30%"},
        budget={"maxHealConcurrency": 0},
    )
    await rig.fire(*(alert(LOST, machine) for machine in machines[:12]))
    tripped = await card_with(slack, "resume", "12 of 14 nodes faulted")
    digest = await card_with(slack, "pause", "12 nodes")
    resume = tripped.buttons["resume"]
    assert "breaker is reset" in await press(slack, rig, resume)
    await until(lambda: all(machine.cordoned for machine in machines[:12]))
    await until(lambda: "resumed" in tripped.text and not tripped.buttons)

    await press(slack, rig, digest, "pause")
    await card_with(slack, "resume", "Paused by")
    assert "Not resumed" in await press(slack, rig, resume)
    assert (await rig.status())["pools"][0]["paused"]
    assert len(slack.threads) == 3, [thread.text for thread in slack.threads]
