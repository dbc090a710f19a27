"""What the engine may expect of every tracker."""

import asyncio
import socket
from dataclasses import replace
from email.utils import formatdate

import pytest
from aiohttp import web

from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.tickets import TicketRef, TicketStatus

from .conftest import LAG, on_every_tracker
from .standins import SECRET

HOSTILE = (
    '@everyone #1 `x` [~admin] @[1:Admin] " OR labels != "x ^NQactive=true\x00\x1b[2J\ud800\n'
    "```\n@team [here](https://example.com) {noformat} {NoFormat:a} *bold* !image.png!\r\n"
    "````\n[CODE]<b>bold</b>[/code] javascript:gs.now() \\"
)


def said(ticket, words):
    return sum(words in comment for comment in ticket.comments)


async def bad_gateway(request, handler):
    return web.Response(status=502)


@on_every_tracker
async def test_a_ticket_is_opened_commented_on_and_closed(service, outbox):
    ticket = await outbox.send()
    assert (ticket.title, ticket.comments, ticket.open) == ("gpu-1: GpuFallenOffBus", [], True)
    assert "needs a repair" in ticket.body
    await outbox.send("updated", "It is drained.")
    await outbox.send("updated", body="Only a body.")
    await outbox.send("closed", "It is back.")
    assert service.tickets == [ticket] and not ticket.open
    words = ["It is drained.", "Only a body.", "It is back.", "needs a repair"]
    assert [said(ticket, each) for each in words] == [1, 1, 1, 0]


async def test_the_filing_names_the_ticket_and_its_page(service, outbox):
    await outbox.send()
    assert outbox.filing.url.startswith(service.url)
    assert await outbox.standing() == TicketStatus("open")
    await outbox.send("closed")
    assert (await outbox.standing()).state == "done"


@on_every_tracker
async def test_each_key_has_its_own_ticket(service, outbox):
    for key in ("prod/gpu-1/7", "prod/gpu-1/70"):
        outbox.filing = TicketRef()
        await outbox.send(key=key)
    assert len(service.tickets) == 2


@on_every_tracker
async def test_a_lost_reply_and_a_lagging_search_give_one_ticket(service, outbox):
    service.lag = LAG - 1
    service.lose_reply()
    assert await outbox.deliver(outbox.event())
    assert [ticket.comments for ticket in service.tickets] == [[]]


async def test_a_worker_that_died_after_the_create_gives_one_ticket(service, outbox):
    service.lag, event = LAG - 1, outbox.event()
    filed = (await outbox.post(event)).filing
    outbox.filing = TicketRef(unsure_since=outbox.time)
    await outbox.deliver(event)
    assert outbox.filing == filed and len(service.writes) == 1


async def test_a_create_in_doubt_is_repeated_only_after_the_lag(service, outbox):
    service.at_write(bad_gateway)
    event = outbox.event()
    assert "502" in (await outbox.post(event)).error
    outbox.time += LAG - 1
    posted = await outbox.post(event)
    assert "may already have the ticket" in posted.error and posted.retry_after == 1
    assert not service.tickets
    outbox.time += 1
    assert await outbox.deliver(event) == [] and len(service.tickets) == 1


async def test_a_search_that_began_within_the_lag_proves_nothing(service, outbox):
    async def slow(request, handler):
        reply = await handler(request)
        outbox.time += 2
        return reply

    event, service.meddler = outbox.event(), slow
    outbox.filing = TicketRef(unsure_since=outbox.time - LAG + 1)
    assert (await outbox.post(event)).error and not service.tickets


async def test_a_failed_lookup_keeps_the_doubt_and_creates_nothing(service, outbox):
    outbox.filing = doubt = TicketRef(unsure_since=outbox.time - 10 * LAG)
    service.answer(500)
    assert (await outbox.post(outbox.event())).filing == doubt and not service.writes


@on_every_tracker
async def test_a_call_that_hangs_is_cut_short_and_gives_one_ticket(service, outbox, monkeypatch):
    deadlines, timeout = [], asyncio.timeout

    def watched(delay):
        deadline = timeout(delay)
        if delay == outbox.timing.call:
            deadlines.append(deadline)
        return deadline

    async def hang(request, handler):
        await handler(request)
        deadlines[0].reschedule(0)
        await asyncio.Event().wait()

    monkeypatch.setattr(asyncio, "timeout", watched)
    service.lag = LAG - 1
    service.at_write(hang)
    assert await outbox.deliver(outbox.event())
    assert len(service.tickets) == 1


async def test_a_refused_create_is_explained_and_tried_again_at_once(service, outbox):
    async def refuse(request, handler):
        raise service.refuse(web.HTTPBadRequest, "Rack is required")

    service.at_write(refuse)
    event = outbox.event()
    posted = await outbox.post(event)
    assert "Rack is required" in posted.error and posted.filing == TicketRef()
    assert await outbox.deliver(event) == []


@on_every_tracker
async def test_a_refused_connection_leaves_no_doubt(service, outbox):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        service.url = f"http://127.0.0.1:{held.getsockname()[1]}"
        posted, problems = await outbox.post(outbox.event()), await outbox.check()
    assert "does not answer" in posted.error and posted.filing == TicketRef()
    assert problems and SECRET not in posted.error + problems[0]


async def test_a_new_workflow_finds_the_ticket_although_the_search_lags(service, outbox):
    service.lag = LAG - 1
    ticket = await outbox.send()
    filed, outbox.filing = outbox.filing, TicketRef()
    await outbox.deliver(outbox.event("updated", "Still here."))
    assert service.tickets == [ticket] and said(ticket, "Still here.") == 1
    assert outbox.filing == filed


@pytest.mark.parametrize(("kind", "count"), [("updated", 1), ("closed", 0)])
async def test_a_first_event_files_a_ticket_unless_it_closes_it(service, outbox, kind, count):
    await outbox.send(kind, "News.", at=outbox.time - LAG)
    assert [("News." in t.body, t.comments) for t in service.tickets] == [(True, [])] * count


@on_every_tracker
async def test_a_comment_whose_reply_is_lost_is_found_on_a_later_page(service, outbox):
    ticket = await outbox.send()
    service.page_size = 2
    ticket.comments += ["Looking."] * 4
    service.lose_reply()
    assert len(await outbox.deliver(outbox.event("updated", "It is drained."))) == 1
    assert said(ticket, "It is drained.") == 1


async def test_a_comment_in_doubt_is_repeated_after_a_wait(service, outbox):
    ticket = await outbox.send()
    service.at_write(bad_gateway)
    errors = await outbox.deliver(outbox.event("updated", "Reminder."))
    assert "may already have the comment" in errors[1] and said(ticket, "Reminder.") == 1
    await outbox.send("updated", "Reminder.")
    assert said(ticket, "Reminder.") == 2


@pytest.mark.parametrize("skip", [0, 1])
async def test_closing_and_reopening_survive_a_lost_reply(service, outbox, skip):
    ticket = await outbox.send()
    for kind in ("closed", "reopened"):
        service.lose_reply(skip)
        assert await outbox.deliver(outbox.event(kind, f"It is {kind}."))
        assert ticket.open == (kind == "reopened") and said(ticket, f"It is {kind}.") == 1
    assert len(ticket.comments) == 2 and "needs a repair" in ticket.comments[1]


@pytest.mark.parametrize(("done", "state"), [(True, "done"), (False, "dismissed")])
async def test_how_a_person_closed_a_ticket_is_told_and_left_alone(service, outbox, done, state):
    ticket = await outbox.send()
    service.close(ticket, done, "technician")
    await outbox.send("closed", "It is back.")
    standing = await outbox.standing()
    assert (standing.state, standing.by) == (state, "technician") and standing.resolution
    assert said(ticket, "It is back.") == 1


async def test_a_ticket_that_cannot_be_reopened_asks_for_a_person(service, outbox):
    ticket = await outbox.send()
    service.close(ticket, True, "technician")
    service.may_reopen, event = False, outbox.event("reopened", "It failed again.")
    for _ in range(2):
        error = (await outbox.post(event)).error
        assert "reopen it by hand" in error and outbox.filing.ref in error
        assert said(ticket, "It failed again.") == 1
    service.reopen(ticket)
    assert await outbox.deliver(event) == [] and len(ticket.comments) == 1


async def test_a_ticket_that_cannot_be_closed_says_so_and_blocks_nothing(service, outbox):
    ticket, service.may_close = await outbox.send(), False
    await outbox.send("closed", "It is back.")
    assert ticket.open and said(ticket, "It is back.") == said(ticket, "Close it by hand") == 1


async def test_a_ticket_that_takes_no_comments_blocks_only_for_a_while(service, outbox):
    ticket, service.may_comment = await outbox.send(), False
    event = outbox.event("updated")
    assert "does not accept comments" in (await outbox.post(event)).error
    outbox.time += 15 * 60
    assert await outbox.deliver(event) == []
    await outbox.send("closed")
    await outbox.send("updated")
    assert not ticket.open and not ticket.comments


async def test_a_deleted_ticket_is_dismissed_and_replaced_once(service, outbox):
    service.lag = LAG - 1
    service.delete(await outbox.send())
    outbox.time += LAG
    assert await outbox.standing() == TicketStatus("dismissed", resolution="deleted")
    assert await outbox.send("closed") is None
    service.lose_reply()
    await outbox.deliver(outbox.event("updated", "Still broken."))
    assert [("Still broken." in t.body, t.comments) for t in service.tickets] == [(True, [])]
    assert await outbox.standing() == TicketStatus("open")


async def test_lost_access_is_not_taken_for_a_deletion(service, outbox):
    await outbox.send()
    service.may_see = False
    with pytest.raises(ServiceError, match=r"cannot (see|read) the"):
        await outbox.standing()
    assert (await outbox.post(outbox.event("closed"))).error


async def test_a_ref_from_another_tracker_is_not_asked_for(service, outbox):
    outbox.filing = TicketRef("../../other/1")
    assert (await outbox.standing()).state == "dismissed" and not service.requests


@on_every_tracker
@pytest.mark.parametrize("as_date", [False, True])
async def test_once_told_to_wait_it_makes_no_call_for_any_ticket(service, outbox, as_date):
    first, second = outbox.event(), outbox.event(key="other")
    service.answer(429, {"Retry-After": formatdate(outbox.time + 90) if as_date else "90"})
    async with outbox.tracker() as tracker:
        assert (await tracker.post(first, TicketRef())).retry_after == 90
        service.meddler = None
        outbox.time += 89
        assert (await tracker.post(second, TicketRef())).retry_after == 1
        assert len(service.requests) == 1
        outbox.time += 1
        assert not (await tracker.post(first, TicketRef())).error


async def test_a_rate_limit_leaves_no_doubt_and_reaches_those_who_poll(service, outbox):
    async def limit(request, handler):
        return web.Response(status=429, headers={"Retry-After": "soon"})

    await outbox.send()
    service.at_write(limit)
    async with outbox.tracker() as tracker:
        posted = await tracker.post(outbox.event("closed"), outbox.filing)
        assert (posted.filing, posted.retry_after) == (outbox.filing, 60)
        with pytest.raises(ThrottledError) as raised:
            await tracker.standing(outbox.filing.ref)
    assert raised.value.retry_after == 60


async def test_outside_text_stays_text(service, outbox):
    event = outbox.event(key=HOSTILE, title=HOSTILE, body=HOSTILE)
    await outbox.deliver(event)
    outbox.filing = TicketRef()
    await outbox.deliver(replace(event, event="updated", news=HOSTILE))
    (ticket,) = service.tickets
    assert service.markup(ticket) == [] and ticket.title.isprintable()
    assert "everyone" in ticket.title and "*bold*" in ticket.body and said(ticket, "*bold*") == 1


async def test_a_ticket_that_quotes_another_is_not_taken_for_it(service, outbox):
    first = await outbox.send()
    filed, outbox.filing = outbox.filing, TicketRef()
    await outbox.send(key="other", body=first.body)
    outbox.filing = TicketRef()
    await outbox.send("updated")
    assert outbox.filing == filed


async def test_long_text_keeps_its_beginning_its_end_and_its_mark(service, outbox):
    text = "First. " + '"' * 40_000 + "🔥" * 20_000 + " Last."
    ticket = await outbox.send(title="🔥" * 300, body=text)
    service.lose_reply()
    await outbox.deliver(outbox.event("updated", text))
    assert ticket.title.endswith("🔥…") and len(ticket.comments) == 1
    assert all("First." in each and "Last." in each for each in (ticket.body, *ticket.comments))


@on_every_tracker
async def test_an_error_holds_no_secret(service, outbox):
    _, sent = service.credentials
    service.credentials = ("Authorization", "another")
    error = (await outbox.post(outbox.event())).error
    assert "credentials" in error
    assert SECRET not in error and sent.split()[1] not in error and service.url not in error


@on_every_tracker
async def test_a_redirect_to_another_server_is_not_followed(service, outbox):
    async with type(service)() as other:
        service.answer(307, {"Location": other.url})
        assert "another server" in (await outbox.post(outbox.event())).error
    assert not other.requests


async def test_an_answer_from_something_else_is_an_error(service, outbox):
    async def login_page(request, handler):
        return web.Response(text="<html>Log in</html>")

    await outbox.send()
    service.meddler = login_page
    assert "answers, but it is not a" in (await outbox.post(outbox.event("updated"))).error
    service.answer(200, body={"result": 1})
    with pytest.raises(ServiceError, match="answers, but it is not a"):
        await outbox.standing()


async def test_the_check_proves_the_place_and_the_credentials_without_writing(service, outbox):
    assert await outbox.check() == []
    service.may_see = False
    assert "cannot" in (await outbox.check())[0]
    service.credentials = ("Authorization", "another")
    assert "401" in (await outbox.check())[0]
    assert not service.writes
