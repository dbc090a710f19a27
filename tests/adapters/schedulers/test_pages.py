"""A list is read in pages, each fetched while the one before is being read."""

import asyncio
from types import SimpleNamespace

import pytest

from nodeward.adapters.schedulers.kubernetes.api import RefusedError, Reply
from nodeward.adapters.schedulers.kubernetes.feed import items, pages


def api_with(*replies):
    asked = []

    async def call(method, path, query):
        asked.append(query.get("continue"))
        return replies[len(asked) - 1]

    return SimpleNamespace(call=call, asked=asked)


def page(item, following=""):
    return Reply(200, {"metadata": {"continue": following}, "items": [item]})


async def test_the_next_page_is_asked_for_before_the_caller_is_done_with_this_one():
    api, seen = api_with(page("a", "2"), page("b", "3"), page("c")), []
    async for one in pages(api, "/nodes", {}):
        await asyncio.sleep(0)
        seen.append((*one["items"], api.asked[-1]))
    assert seen == [("a", "2"), ("b", "3"), ("c", "3")]


async def test_a_later_page_that_fails_fails_the_list():
    with pytest.raises(RefusedError):
        await items(api_with(page("a", "2"), Reply(410, {})), "/nodes", {})
