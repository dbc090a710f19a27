"""The page does what the commands do. The engine's real decisions answer it."""

import re

import pytest

from nodeward.model.checks import Tally
from nodeward.model.incidents import Phase, Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from tests.builders import HOT, LOST, spec
from tests.policies.checks.fleet import NCCL, Fleet
from tests.policies.coordinator.world import World
from tests.server.page.site import TOKEN, LiveWorld, ask_approval
from tests.server.page.steps import confirm, fill, next_poll, press, shows, visit
from tests.server.page.test_page import OVERFLOW

N0 = "#node=lab/n0"
COVERED = """() => [...document.querySelectorAll("#needed button")].filter((button) => {
  const { x, y, width, height } = button.getBoundingClientRect();
  return document.elementFromPoint(x + width / 2, y + height / 2) !== button;
}).length"""


async def catch_up(page, site):
    site.world.run()
    await next_poll(page)


async def named_on(card):
    return sorted(re.findall("“(.+?)”", await card.inner_text()))


async def offered_on(card):
    return sorted(await card.locator("button").all_inner_texts())


@pytest.mark.slow
async def test_retry_after_a_failed_repair_does_what_its_dialog_says(page, start):
    site = await start(world := LiveWorld(1, rule={"approve": ["reboot"]}))
    world.broken.add("n0")
    world.fire("n0", xid="79", gpu="0")
    world.run()
    world.ask(Verb.ABORT, "n0")
    world.ask(Verb.REPAIRED, "n0")
    world.run()
    await visit(page, site)
    card = await page.inner_text(".incident")
    assert "Ticket open" in card and "“Retry”" in card and "nodeward retry" not in card
    await press(page, "Retry")
    await shows(page, "dialog", "These steps follow: drain, reboot, verify, uncordon.")
    await confirm(page)

    await shows(page, ".reply", "lab/n0")
    await catch_up(page, site)
    await press(page, "Approve reboot", reason="it is empty")
    await shows(page, "dialog", "No job runs on the node.")
    assert "for another 3 h" in (card := await page.inner_text(".incident")) and "UTC" not in card
    await confirm(page)
    await shows(page, ".reply", "approved")
    world.broken.clear()
    world.run()
    assert world.count(Step.REBOOT) == {"n0": 1}

    await visit(page, site, N0)
    await shows(page, "#chapters", "Had the last fault: 0")
    assert "Faulty" not in await page.inner_text("#chapters")
    await page.tap(".past summary")
    await shows(page, ".past .event", "on-call approved the reboot (reason: it is empty)")


@pytest.mark.slow
async def test_a_fault_that_was_never_cordoned_is_shown_while_it_lasts_and_after(page, start):
    site = await start(world := LiveWorld(1, rule={"durationTime": "1h"}))
    alerts = world.fire("n0", fault=HOT)
    await visit(page, site, N0)
    await shows(page, "#now", "it still takes jobs")
    await press(page, "Abort")
    assert "cordoned" not in await page.inner_text("dialog")

    await page.keyboard.press("Escape")
    world.resolve(*alerts)
    await next_poll(page)
    await page.tap(".past summary")
    await shows(page, ".past .event", f"Fault: {HOT}")


async def test_neither_a_search_nor_an_error_hides_an_approval(page, start):
    site = await start(World(3))
    site.world.fire("n1", "n2")
    ask_approval(site.world, "n1")
    await visit(page, site)
    await page.route("**/commands", lambda route: route.fulfill(status=503, json={"detail": "No."}))
    for _ in range(2):
        await press(page, "Deny")
        await confirm(page)
        await shows(page, ".reply", "It may or may not be done")
    await page.evaluate("scrollTo(0, 0)")
    assert (await page.locator(".reply").count(), await page.evaluate(COVERED)) == (1, 0)

    await page.fill("[type=search]", "n2")
    await shows(page, "#also h2", "No match")
    assert await page.locator("#also h3").all_inner_texts() == ["n1"]

    await page.context.clear_cookies()
    await press(page, "Deny")
    await page.unroute_all()
    await confirm(page)
    await shows(page, "#refusal", "Your sign-in has ended. Nothing was done.")
    assert "bearer" not in await page.inner_text("body")


@pytest.mark.slow
async def test_a_role_sees_only_its_own_buttons(page, start):
    site = await start(world := LiveWorld(3))
    world.fire("n0")
    world.roll(racks=[["n1", "n2"]])
    for fragment in ("", N0):
        await visit(page, site, fragment, "a-token-of-viewer")
        assert await page.locator("main .buttons").count() == 0
    await visit(page, site, N0, "a-token-of-operator")
    labels = await page.locator("main .buttons button").all_inner_texts()
    assert {"Abort", "Heal", "Take out"} <= {*labels} and "Release" not in labels


@pytest.mark.slow
async def test_resuming_all_pools_says_which_stays_paused(page, start):
    site = await start(world := World(1))
    world.set_policies(gpu=spec(), other=spec("other"))
    world.pause(pool="other")
    await visit(page, site)
    cards = await page.locator("article.pool").all()
    assert [await named_on(card) for card in cards] == [["Pause"], ["Resume"]]
    assert [await offered_on(card) for card in cards] == [["Pause"], ["Resume"]]
    await press(page, "Pause all pools")
    await confirm(page)
    await press(page, "Resume all pools")
    await confirm(page)
    await shows(page, ".reply", "Pool other is paused")


@pytest.mark.slow
async def test_a_check_is_run_and_a_stopped_one_is_resumed(page, start):
    site = await start(world := Fleet(NCCL, nodes=2))
    tally = Tally(stopped=Reason("CheckStopped", nodes=[], detail="", check="nccl", pool="gpu"))
    world.state.pools["gpu"].checks["nccl"] = tally
    world.state.mark_all_dirty()
    world.save()
    await visit(page, site)
    await press(page, "Resume")
    await confirm(page)
    await shows(page, ".reply", "run again")
    assert not tally.stopped

    await visit(page, site, N0)
    await press(page, "Test", check="nccl")
    await confirm(page)
    await shows(page, "#now", "Active check")
    assert world.held == ["n0"]


@pytest.mark.slow
async def test_each_command_on_a_node_is_sent_with_its_reason(page, start):
    site = await start(world := LiveWorld(1))
    await visit(page, site, N0)
    await press(page, "Maintenance", duration="soon", reason="a cable")
    await confirm(page)
    await shows(page, "dialog [role=alert]", "soon")
    await fill(page, duration="2h")
    await confirm(page)
    await shows(page, "main .note", "by on-call: a cable")

    async def do(label, then, **fields):
        await press(page, label, reason="why not", **fields)
        assert (await confirm(page))["reason"] == "why not"
        await shows(page, ".reply.verifying", "lab/n0")
        if label != "Heal":
            await catch_up(page, site)
        await shows(page, "main", then)

    await do("End maintenance", "Take out")
    await do("Take out", "Taken out")
    await do("Bring back", "No open incident")
    await do("Heal", LOST, fault=LOST)
    await do("Release", "No open incident")
    assert (world.held, world.count(Step.REBOOT)) == ([], {})


@pytest.mark.slow
async def test_many_nodes_are_listed_before_they_get_a_command(page, start):
    site = await start(world := LiveWorld(7, rule={"approve": ["cordon"]}))
    world.fire("n0", "n5", "n6")
    await visit(page, site)
    await press(page, "Many nodes…", selector="rack=r1", verb="approve")
    await page.clock.fast_forward(400)
    await page.click("dialog .primary")
    await shows(page, "dialog", "lab/n6: cordon")
    await confirm(page)
    await shows(page, ".reply", "2 accepted, 0 not done")
    assert (world.held, world.view("n0").phase) == (["n5", "n6"], Phase.AWAITING_APPROVAL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("role", "said", "is_left"),
    [("operator", "It stays as it is", True), ("admin", "its faults are dismissed", False)],
)
async def test_repaired_on_many_nodes_does_what_it_says_for_each_role(
    page, start, role, said, is_left
):
    site = await start(world := World(7, rule={"durationTime": "1h"}))
    world.fire("n5")
    await visit(page, site, "", f"a-token-of-{role}" if is_left else TOKEN)
    await press(page, "Many nodes…", selector="rack=r1", verb="repaired")
    await page.clock.fast_forward(400)
    await page.click("dialog .primary")
    await shows(page, "dialog", said)
    await confirm(page)
    await shows(page, ".reply", "accepted")
    view = world.view("n5")
    assert bool(view and view.phase is Phase.OBSERVING) == is_left


async def test_a_node_that_matches_only_after_the_list_was_shown_gets_no_command(page, start):
    site = await start(world := World(7))
    await visit(page, site)
    await press(page, "Many nodes…", selector="rack=r1", verb="maintenance")
    await page.clock.fast_forward(400)
    await page.click("dialog .primary")
    await shows(page, "dialog", "lab/n6")
    world.label("n0", rack="r1")
    await confirm(page)
    await shows(page, ".reply", "accepted")
    assert sorted(world.state.maintenance) == ["n5", "n6"]


@pytest.mark.slow
async def test_a_rollout_is_planned_started_paused_resumed_and_cancelled(page, start):
    site = await start(world := LiveWorld(7))
    await visit(page, site)
    await press(page, "New rollout…", name="kernel", selector="rack=r1")
    await confirm(page)
    await shows(page, "dialog", "n5 is the canary")
    assert not world.state.rollouts
    await fill(page, reason="a CVE")
    assert (await confirm(page))["racks"] == [["n5", "n6"]]

    await page.tap("#rollouts h3 a")
    await shows(page, "#active", "n5")
    await shows(page, ".pool", "a CVE")
    for label, phase in (("Pause", "Paused"), ("Resume", "Running"), ("Cancel", "Cancelled")):
        for card in await page.locator("article.pool").all():
            assert await named_on(card) == await offered_on(card) != []
        await press(page, label)
        await confirm(page)
        await shows(page, ".badge", phase)
    assert world.rollout().phase == "cancelled"


@pytest.mark.slow
async def test_a_report_has_plots_and_leads_to_a_gpus_history(page, start):
    uuid = "GPU-5a1c0e6e-8f3b-4c7d-9a21-0b6f4d2e7c13"
    site = await start(world := LiveWorld(2))
    for node in world.nodes:
        world.fire(node, xid="79", gpu=uuid, hardware="<img src=x>" + "W" * 200)
        world.run()
    await visit(page, site)
    await page.tap("#report")
    await shows(page, ".figure", "2incidents")
    assert await page.locator(".plot path.person").get_attribute("d")
    await page.tap(".tabs >> text=Fault")
    await shows(page, "#groups", LOST)
    assert await page.evaluate(OVERFLOW) == 0

    await page.tap(f"#gpus >> text={uuid}")
    await shows(page, "main", "2 incidents in 2 nodes")
    async with page.expect_download() as saved:
        await page.tap("text=Download the evidence")
    assert "Record: 2 incidents in 2 nodes" in (await (await saved.value).path()).read_text()
    await page.tap(".past summary")
    await shows(page, ".past", "<img src=x>")
    assert await page.evaluate(OVERFLOW) == 0
