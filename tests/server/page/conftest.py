import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from tests.policies.coordinator.world import START, World
from tests.server.page.site import Site, serving, with_extras

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}


@pytest.fixture(scope="module")
async def serve():
    """A server takes a moment to stop, so all of them stop together at the end."""
    stacks = []

    async def serve(app):
        stacks.append(stack := AsyncExitStack())
        return await stack.enter_async_context(serving(app))

    with with_extras():
        yield serve
    await asyncio.gather(*(stack.aclose() for stack in stacks))


@pytest.fixture
def start(serve):
    async def start(world=None, **settings):
        site = Site(world or World(), **settings)
        site.url = await serve(site.app)
        return site

    return start


@pytest.fixture
async def http():
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        yield client


@pytest.fixture(scope="module")
async def phone(browser):
    """One tab for a module: a new one costs more than most of them do."""
    async with await browser.new_context(**PHONE) as context:
        context.set_default_timeout(15_000)
        await context.clock.install(time=START)
        yield await context.new_page()


@pytest.fixture
async def page(phone):
    """The tab, with a clock that tests can turn. An error in a script fails the test."""
    errors = []

    def on_error(error):
        errors.append(error)

    phone.on("pageerror", on_error)
    yield phone
    phone.remove_listener("pageerror", on_error)
    await phone.unroute_all()
    await phone.context.clear_cookies()
    assert not errors
