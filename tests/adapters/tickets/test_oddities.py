"""What is true of one tracker alone."""

import asyncio
import time
from itertools import pairwise

import pytest
from aiohttp import web

from nodeward.errors import ServiceError
from nodeward.model.tickets import TicketRef, TicketStatus

from .conftest import on
from .standins import SECRET, GitHub, JiraCloud, JiraDataCenter, ServiceNow, Webhook


@on(Webhook)
async def test_the_webhook_gets_every_field_and_is_not_polled(service, outbox):
    await outbox.send("updated", "It is drained.")
    assert service.events == [
        {
            "event": "updated",
            "key": "prod/gpu-1/7",
            "cluster": "prod",
            "node": "gpu-1",
            "nodes": ["gpu-1"],
            "faults": ["X"],
            "title": "gpu-1: GpuFallenOffBus",
            "body": "Node gpu-1 needs a repair.",
            "at": "2027-01-15T08:00:01+00:00",
            "news": "It is drained.",
        }
    ]
    async with outbox.tracker() as tracker:
        assert tracker.poll_every is None and await tracker.check() == []


@pytest.mark.parametrize(
    ("service", "keys", "fields", "state"),
    [
        (JiraCloud, {}, {"resolution": "Cannot Reproduce"}, "dismissed"),
        (JiraCloud, {}, {"resolution": None}, "dismissed"),
        (JiraCloud, {}, {"status": "Cancelled"}, "dismissed"),
        (JiraCloud, {"doneResolutions": "swapped"}, {"resolution": "Swapped"}, "done"),
        (JiraCloud, {"doneResolutions": []}, {"resolution": None}, "done"),
        (GitHub, {}, {"state_reason": "duplicate"}, "dismissed"),
        (GitHub, {}, {"state_reason": None}, "dismissed"),
        (ServiceNow, {}, {"state": "7"}, "done"),
        (ServiceNow, {}, {"state": "8"}, "dismissed"),
        (ServiceNow, {}, {"state": "99"}, "dismissed"),
        (ServiceNow, {}, {"close_code": ""}, "dismissed"),
        (ServiceNow, {"doneCodes": "Swapped"}, {"close_code": "Swapped"}, "done"),
    ],
    indirect=["service"],
)
async def test_only_a_real_done_counts(service, outbox, keys, fields, state):
    service.keys |= keys
    ticket = await outbox.send()
    service.close(ticket, True, "technician")
    ticket.fields |= fields
    assert (await outbox.standing()).state == state


@on(JiraCloud, JiraDataCenter)
async def test_jira_gets_the_type_labels_and_fields(service, outbox):
    fields = {"priority": {"name": "High"}}
    service.keys |= {"issueType": "Repair", "labels": "gpu", "fields": fields}
    given = (await outbox.send()).fields
    assert (given["issuetype"]["name"], given["labels"][0]) == ("Repair", "gpu")
    assert given["priority"] == {"name": "High"}


@on(JiraCloud, JiraDataCenter)
async def test_jira_is_searched_past_deleted_issues_and_clones_are_passed_over(service, outbox):
    service.lag, service.page_size = 0.5, 1
    first = await outbox.send()
    service.add(first.title, first.body, **first.fields)
    service.add("CLONE", first.body, **first.fields)
    service.delete(first)
    service.indexed = lambda: service.deleted + service.tickets
    await outbox.send("updated")
    assert outbox.filing.ref == "HW-2"


@on(JiraCloud, JiraDataCenter)
async def test_an_issue_that_jira_finds_without_the_mark_is_left_alone(service, outbox):
    other = service.add("Another", "Not ours.", labels=["gpu"])
    row = {"key": "HW-1", "fields": {"labels": ["gpu"]}}
    service.results = lambda request, rows: {"issues": [row]}
    assert await outbox.send() is not other and not other.comments


@on(JiraCloud)
async def test_the_check_names_a_wrong_issue_type_and_a_missing_permission(service, outbox):
    service.keys["issueType"], service.may_comment = "Bug", False
    assert await outbox.check() == [
        'HW has no issue type "Bug". It has: Task, Repair',
        "in HW, the account lacks ADD_COMMENTS",
    ]


@on(GitHub)
@pytest.mark.parametrize("newer", [2, 5], ids=["listed", "searched"])
async def test_github_issues_are_told_from_pull_requests_and_copies(service, outbox, newer):
    ticket, service.page_size = await outbox.send(), 2
    service.lag = 0 if newer == 5 else 1000
    for _ in range(newer):
        service.add("Another", "")
    service.add("A fix", ticket.body, pull_request=True)
    service.add("A copy", ticket.body, user="stranger")
    service.tickets.sort(key=lambda t: t.title != "A copy")
    outbox.filing = TicketRef()
    await outbox.send("updated")
    assert outbox.filing.ref == "example/hardware#1"


@on(GitHub)
async def test_a_paging_link_to_another_server_is_not_followed(service, outbox):
    async def point_away(request, handler):
        reply = await handler(request)
        reply.headers["Link"] = f'<{other.url}/issues?page=2>; rel="next"'
        return reply

    async with GitHub() as other:
        service.meddler = point_away
        assert "another server" in (await outbox.post(outbox.event())).error
    assert not other.requests and not service.tickets


@on(GitHub)
async def test_a_transferred_issue_is_followed(service, outbox):
    ticket = await outbox.send()
    ticket.fields["transferred_to"] = "example/repairs"
    await outbox.send("closed")
    assert outbox.filing.ref == "example/repairs#1" and not ticket.open


@on(GitHub)
async def test_polling_an_unchanged_issue_spares_the_rate_limit(service, outbox):
    ticket, ref = await outbox.send(), outbox.filing.ref
    async with outbox.tracker() as tracker:
        assert [await tracker.standing(ref) for _ in range(3)] == [TicketStatus()] * 3
        service.close(ticket, True, "technician")
        assert await tracker.standing(ref) == TicketStatus("done", "technician", "completed")
    assert service.not_modified == 2


@on(GitHub)
@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"retry-after": "7"}, "", 7),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800000501"}, "", 500),
        (200, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1800000501"}, "", 500),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1800000501"}, "No access", 0),
    ],
)
async def test_githubs_ways_to_ask_for_a_wait(service, outbox, status, headers, message, wait):
    service.answer(status, headers, {"message": message, "login": "nodeward"})
    posted = await outbox.post(outbox.event())
    assert posted.error and posted.retry_after == wait and len(service.requests) == 1


@on(GitHub)
async def test_writes_to_github_go_one_by_one_and_apart(service, outbox):
    spans = []

    async def timed(request, handler):
        began = time.monotonic()
        reply = await handler(request)
        if request.method == "POST":
            await asyncio.sleep(0.01)
            spans.append((began, time.monotonic()))
        return reply

    service.meddler = timed
    async with outbox.tracker(write_gap=0.03) as tracker:
        await asyncio.gather(*(tracker.post(outbox.event(key=key), TicketRef()) for key in "abc"))
    assert len(spans) == 3 and all(b[0] - a[1] >= 0.029 for a, b in pairwise(spans))


@on(GitHub)
async def test_the_check_says_when_github_would_drop_the_labels(service, outbox):
    service.keys["labels"] = ["gpu"]
    assert (await outbox.send()).fields["labels"] == ["gpu"] and await outbox.check() == []
    service.may_push = False
    assert "would drop the labels" in (await outbox.check())[0]


@on(ServiceNow)
async def test_servicenow_rows_are_rechecked_and_an_empty_page_is_not_the_end(service, outbox):
    service.unqueryable = {"correlation_id"}
    for number in range(150):
        service.add("Another", "", hidden=number < 100)
    ticket = await outbox.send()
    outbox.filing = TicketRef()
    await outbox.send("updated")
    assert len(service.tickets) == 151 and len(ticket.comments) == 1


@on(ServiceNow)
async def test_servicenow_files_nothing_where_it_could_not_find_it_again(service, outbox):
    service.unqueryable = {"correlation_id"}
    for _ in range(1001):
        service.add("Another", "")
    assert "ignores a query" in (await outbox.post(outbox.event())).error
    service.unreadable = {"correlation_id"}
    assert "sees no correlation_id" in (await outbox.post(outbox.event())).error
    assert await outbox.check() == ["in incident, the account sees no correlation_id"]
    assert not service.writes


@on(ServiceNow)
async def test_no_note_is_written_to_a_journal_that_cannot_be_read(service, outbox):
    ticket, service.unreadable = await outbox.send(), {"work_notes"}
    assert "cannot read work_notes" in (await outbox.post(outbox.event("updated"))).error
    assert not ticket.comments


@on(ServiceNow)
async def test_servicenow_takes_another_table_a_group_and_an_api_key(service, outbox):
    service.credentials = ("x-sn-apikey", SECRET)
    service.keys |= {"user": None, "password": None, "apiKey": SECRET}
    service.keys |= {"table": "sc_task", "doneStates": "3", "doneCodes": []}
    service.keys |= {"assignmentGroup": "a" * 32, "fields": {"urgency": "1"}}
    given = (await outbox.send()).fields
    assert (given["assignment_group"], given["urgency"]) == ("a" * 32, "1")
    await outbox.send("closed")
    assert await outbox.standing() == TicketStatus("done", "nodeward", "Closed Complete")
    assert all("/sc_task" in path for _, path in service.requests)


@on(JiraCloud)
async def test_a_redirect_that_never_ends_is_an_error(service, outbox):
    async def circle(request, handler):
        raise web.HTTPFound(request.url)

    service.meddler = circle
    assert "redirects too many times" in (await outbox.post(outbox.event())).error


@on(GitHub)
@pytest.mark.parametrize(("most", "assigned"), [(10, ["first", "second"]), (1, [])])
async def test_an_assignee_whom_github_refuses_does_not_stop_the_ticket(
    service, outbox, most, assigned
):
    service.keys["assignees"] = ["first", "gone", "second"]
    service.strangers, service.most_assignees = {"gone"}, most
    ticket = await outbox.send()
    assert (len(service.tickets), ticket.fields["assignees"]) == (1, assigned)
    (problem,) = await outbox.check()
    assert "cannot assign gone in" in problem


@on(JiraCloud, JiraDataCenter)
async def test_an_expired_token_does_not_read_as_no_ticket(service, outbox):
    await outbox.send()
    service.keys["token"], outbox.filing = "expired", TicketRef()
    closed = outbox.event("closed")
    outbox.time += 3600
    assert "Check the credentials" in (await outbox.post(closed)).error
    async with outbox.tracker() as tracker:
        with pytest.raises(ServiceError, match="Check the credentials"):
            await tracker.locate(closed.key)


@on(ServiceNow)
async def test_a_refused_password_names_the_role_that_basic_authentication_needs(service, outbox):
    service.restrict_basic_authentication()
    (problem,) = await outbox.check()
    assert "snc_basic_auth_api_access" in problem
