"""What a person does on the page."""

import asyncio
from contextlib import asynccontextmanager

from tests.server.page.site import TOKEN


async def sign_in(page, url, token=TOKEN, name="on-call"):
    await page.goto(url)
    await page.fill("[name=token]", token)
    await page.fill("[name=name]", name)
    await page.keyboard.press("Enter")


async def visit(page, site, fragment="", token=TOKEN):
    """Open the page as somebody who has signed in before."""
    headers = {"Origin": site.url, "X-Nodeward-Page": "1"}
    data = {"token": token, "name": "on-call"}
    await page.request.post(f"{site.url}/session", data=data, headers=headers)
    await page.goto("about:blank")
    await page.goto(f"{site.url}/{fragment}")
    await shows(page, "#age", "Live")


async def shows(page, selector, text):
    """Playwright's own waits back off to half a second. This one looks at every frame."""
    await page.wait_for_function(
        "([selector, text]) => [...document.querySelectorAll(selector)]"
        ".some(e => e.checkVisibility() && e.textContent.includes(text))",
        arg=[selector, text],
    )


async def next_poll(page):
    """Turn the clock until the page asks again. Its last round may still be under way."""
    async with page.expect_request("**/api/v1/status?*") as asked:
        while not asked.is_done():
            await page.clock.fast_forward(5000)
            await asyncio.sleep(0.05)


@asynccontextmanager
async def posted(page):
    """Yields a dict, which afterwards holds the body that the page sent."""
    body = {}
    async with page.expect_request(lambda request: request.method == "POST") as sent:
        yield body
    body.update((await sent.value).post_data_json)


async def press(page, label, **fields):
    """Press a button, and fill in its dialog."""
    await page.tap(f"main button:text-is('{label}')")
    await fill(page, **fields)


async def fill(page, **fields):
    for name, value in fields.items():
        chosen = name in ("fault", "verb", "runbook")
        await (page.select_option if chosen else page.fill)(f"dialog [name={name}]", value)


async def confirm(page):
    await page.clock.fast_forward(400)
    async with posted(page) as body:
        await page.click("dialog .primary")
    return body
