"""The page in a real browser, on a screen 360 px wide."""

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from nodeward.model.incidents import Phase, Verb
from nodeward.policies.matching.alerts import Unmatched
from nodeward.policies.matching.heartbeat import Rules
from nodeward.views.models import Chapter, TicketView
from tests.policies.coordinator.world import World
from tests.server.page.scenes import large_fleet
from tests.server.page.site import NO_TOKENS, PERSONAL, Site, ask_approval, said
from tests.server.page.steps import confirm, next_poll, press, shows, sign_in, visit

OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


async def test_signing_in_under_a_path_prefix_leads_to_the_linked_node(page, serve):
    proxy = FastAPI()
    proxy.mount("/tools/nodeward", Site(World()).app)
    url = f"{await serve(proxy)}/tools/nodeward/"

    await sign_in(page, f"{url}#node=lab/n3", "wrong")
    await shows(page, "#refusal", "neither")
    await sign_in(page, f"{url}#node=lab/n3", PERSONAL, name="")
    await shows(page, "main", "No open incident")
    assert (await page.inner_text("main h1"), await page.inner_text("#who")) == ("n3", "day-shift")
    assert [cookie["path"] for cookie in await page.context.cookies()] == ["/tools/nodeward"]

    await page.tap("#sign-out")
    await shows(page, "#sign-in", "Sign in")
    assert (await page.context.cookies(), await page.inner_text("main")) == ([], "")


async def test_no_pool_looks_active_while_faults_may_be_missed(page, start):
    site = await start()
    site.world.node_cache.set_monitoring("", Rules("r1"))
    site.world.settle()
    await visit(page, site)
    await shows(page, "main h1", "Faults may be missed: no heartbeat")
    await shows(page, ".warnings", "nodeward init")
    assert "Active" not in await page.inner_text(".pool")


async def test_a_button_sends_what_was_seen_and_shows_a_refusal(page, start):
    site = await start()
    world = site.world
    world.fire("n1")
    ask_approval(world, "n1", "first")
    site.workflows.extras["n1"] = {"chapters": [Chapter(heading="Jobs", lines=["ml/pretrain"])]}
    seen = site.world.status().incidents[0]
    await visit(page, site)

    await page.tap("text=Approve drain")
    await shows(page, "dialog", "ml/pretrain")
    ask_approval(world, "n1", "second", reason=said("Another question."))
    await next_poll(page)
    await shows(page, "main", "Another question.")
    assert await confirm(page) == {
        "verb": "approve",
        "node": "lab/n1",
        "incident": seen.id,
        "turn": seen.turn,
        "approval": "first",
    }
    await shows(page, ".reply", "Not done: lab/n1")

    await page.tap("main >> text=Deny")
    await page.keyboard.press("Enter")  # The focus begins on Close.
    await page.tap("main >> text=Approve drain")
    assert (await confirm(page))["approval"] == "second"
    await shows(page, ".reply", "The drain is approved.")
    incident = world.state.incidents["n1"]
    assert [(c.verb, c.by) for c in incident.commands] == [(Verb.APPROVE, "on-call")]


async def test_a_pause_has_a_reason_and_a_resume_names_the_stop(page, start):
    site = await start()
    await visit(page, site)
    await press(page, "Pause", reason="a fire drill")
    assert await confirm(page) == {"paused": True, "pool": "lab/gpu", "reason": "a fire drill"}

    for label, scope in (("Resume", {"pool": "lab/gpu"}), ("Resume all pools", {"all": True})):
        await shows(page, ".pool button", label)
        stop = site.world.status().pools[0].stop
        await page.tap(".pool button")
        assert "is reset" not in await page.inner_text("dialog")
        assert await confirm(page) == {"paused": False, "stop": stop, **scope}
        await shows(page, ".pool", "Active")
        site.world.pause(pool="")
        await next_poll(page)


async def test_with_no_token_the_page_asks_who_acts(page, start):
    site = await start(**NO_TOKENS)
    await page.goto(site.url)
    await shows(page, "#age", "Live")
    await page.tap("button:text-is('Pause')")
    await page.get_by_label("Your name", exact=True).fill("Zoë")
    await confirm(page)
    await shows(page, ".pool", "paused by Zoë")


async def test_another_origin_can_neither_act_nor_frame_but_its_link_works(page, start, serve):
    other = FastAPI()
    other.get("/")(lambda: HTMLResponse("<body>"))
    other_url = await serve(other)
    # Another port is the same site, so SameSite does not hold the cookie back.
    attempts = """async (url) => {
      const body = '{"paused": true, "all": true}';
      const post = (more) =>
        fetch(`${url}/api/v1/pause`, {method: "POST", credentials: "include", body, ...more});
      const headers = {"Content-Type": "application/json", "X-Nodeward-Page": "1"};
      const frame = Object.assign(document.createElement("iframe"), {src: url});
      await new Promise((done) => (document.body.appendChild(frame).onload = done));
      await Promise.allSettled([post({mode: "no-cors"}), post({headers})]);
      return fetch(`${url}/api/v1/status`, {credentials: "include"}).then(() => true, () => false);
    }"""
    site, open_site = await start(), await start(**NO_TOKENS)
    await visit(page, site)
    await page.goto(other_url)
    for target in (site, open_site):
        assert not await page.evaluate(attempts, target.url)
        assert not target.world.state.all_paused
    assert [await frame.locator("#view").count() for frame in page.frames] == [0, 0, 0]

    # From another site, as from a chat, the first request comes without the cookie.
    await page.goto(other_url.replace("127.0.0.1", "localhost"))
    async with page.expect_navigation() as arrival:
        await page.evaluate("url => { location = url }", f"{site.url}/#node=lab/n2")
    assert (await arrival.value).status == 401
    await shows(page, "main", "No open incident")
    assert not await page.is_visible("#sign-in")


async def test_hostile_text_stays_text_and_fits_the_screen(page, start):
    text = "<img src=x onerror=alert(1)>\"'`<b>`" + "W" * 200
    site = await start()
    world = site.world
    world.label("n1", rack=text)
    world.fire("n1", summary=text, gpu=text)
    world.report("n1", Phase.NEEDS_PERSON, reason=said(text), ticket_error=text)
    world.send(unmatched=[Unmatched(world.alert("", ""), text, text)])
    world.policies.refused = text
    site.workflows.extras["n1"] = {
        "chapters": [Chapter(heading=text, lines=[text])],
        "ticket": TicketView(key=text, open=True, title=text, body=text, url="javascript:alert(1)"),
        "workflow_url": f"{site.url}/workflow",
    }

    async def check(*places):
        for place in places:
            await shows(page, place, "<img src=x onerror=alert(1)>")
        assert await page.locator("main img").count() == 0
        assert await page.evaluate(OVERFLOW) == 0

    await visit(page, site)
    await check(".warnings", ".incident", "#unmatched", ".rack")
    await page.tap(".incident h3 a")
    await check("#now", "#evidence", "#chapters", "#ticket")
    links = await page.eval_on_selector_all("a.outside", "links => links.map(a => a.href)")
    assert links == [f"{site.url}/workflow"]
    await page.evaluate("text => { location.hash = `node=lab/${text}` }", text)
    await check("main h1", "main .card")


async def test_the_map_tells_states_apart_in_words_and_by_keyboard(page, start):
    site = await start()
    site.world.change("n0", ready=False)
    site.world.change("n1", cordoned=True)
    site.world.fire("n2", "n3")
    site.world.report("n2", Phase.REBOOTING)
    site.world.report("n3", Phase.AWAITING_REPAIR)
    await visit(page, site)
    assert await page.locator(".incident h3").all_inner_texts() == ["n3", "n2"]
    assert await page.get_attribute(".rack", "aria-label") == (
        "r0: 1 Awaiting repair, 1 Rebooting or replacing, 1 NotReady, "
        "1 Cordoned by somebody else, 1 Healthy"
    )

    await page.focus(".legend a:last-child")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await shows(page, "a.row", "n1Cordoned by somebody else")
    await page.go_back()
    await shows(page, ".rack:focus", "r0")


async def test_a_refresh_keeps_the_place_the_focus_and_what_is_under_a_finger(page, start):
    site = await start()
    site.world.fire("n4", "n5", "n6", "n7", "n8")
    await visit(page, site)
    link = await page.query_selector("[data-key='open lab/n7']")
    await link.evaluate("link => { link.focus(); link.scrollIntoView({block: 'center'}) }")
    before = await link.bounding_box()

    await link.dispatch_event("pointerdown")
    site.world.fire("n1")
    site.world.report("n1", Phase.NEEDS_PERSON)
    await page.evaluate("import('./page/store.js').then(store => store.refresh())")
    await page.clock.run_for(200)
    assert await page.inner_text("main h1") == "No node needs a person"

    await link.dispatch_event("pointerup")
    await page.clock.fast_forward(1000)
    await shows(page, "main h1", "1 node needs a person")
    assert abs((await link.bounding_box())["y"] - before["y"]) <= 1
    assert await link.evaluate("link => link === document.activeElement")


async def test_it_says_when_it_is_stale_and_rests_while_hidden(page, start):
    site = await start()
    await visit(page, site)
    site.workflows.down = "No worker answers."
    await next_poll(page)
    await shows(page, "#trouble", "No worker answers. What you see is stale")

    site.workflows.down = ""
    await page.route("**/api/**", lambda route: route.abort())
    await next_poll(page)
    await shows(page, "#trouble", "The engine is unreachable.")
    await page.unroute_all()

    set_hidden = """(value) => {
      const real = fetch;
      window.calls = 0;
      window.fetch = (...given) => (calls++, real(...given));
      Object.defineProperty(document, "hidden", {value, configurable: true});
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    await page.evaluate(set_hidden, True)
    await page.clock.fast_forward(600_000)
    assert await page.evaluate("calls") == 0
    await page.evaluate(set_hidden, False)
    await shows(page, "#age", "Live")

    await page.context.clear_cookies()
    await next_poll(page)
    await shows(page, "#sign-in", "Your sign-in has ended.")


async def test_it_gives_no_all_clear_while_the_incidents_are_out_of_date(page, start):
    site = await start()
    site.workflows.behind = "The coordinator cannot decide."
    for fragment in ("", "#node=lab/n1"):
        await visit(page, site, fragment)
        await shows(page, "main .node" if fragment else "main", "The coordinator cannot decide.")
        shown = await page.inner_text("main") + await page.title()
        assert "The incidents of lab are unknown or out of date" in shown
        assert "No open incident" not in shown
        assert await page.locator("main .node .healthy").count() == 0


@pytest.mark.slow
async def test_5000_faulty_nodes_make_a_small_page(page, start):
    site = await start(large_fleet(faulty=5000))
    sent = {}

    async def weigh(response):
        sent[response.url.partition("?")[0].rpartition("/")[2]] = int(
            response.headers.get("content-length", 0)
        )

    page.on("response", weigh)
    await visit(page, site)
    page.remove_listener("response", weigh)
    assert 0 < sent["fleet"] < 30_000 and 0 < sent["status"] < 30_000
    assert await page.locator("*").count() < 2000
    assert await page.locator(".rack").count() == 278
    assert await page.evaluate(OVERFLOW) == 0

    await shows(page, ".rest", "Loaded 200 of 5,000 incidents")
    await shows(page, ".legend", "Observed or reported5,000")
    await page.tap(".rest button")
    await shows(page, ".rest", "Loaded 400 of 5,000 incidents")

    await page.fill("[type=search]", "gpu-4999")
    await shows(page, ".incident h3", "gpu-4999")
    assert await page.locator(".incident, .rest").count() == 1
    await page.select_option("[aria-label='Filter by fault']", "GPUTempError")
    await shows(page, "#found", "gpu-4999")
    assert await page.locator(".incident").count() == 0
    await page.select_option("[aria-label='Filter by fault']", label="Any fault")
    await shows(page, ".incident h3", "gpu-4999")
