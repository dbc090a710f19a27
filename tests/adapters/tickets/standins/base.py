"""What every stand-in has: its tickets, the people who work on them, and ways to go wrong."""

import base64
import json
import time
from dataclasses import dataclass, field

from aiohttp import web

SECRET = "s3cret-t0ken"


@dataclass(eq=False)
class Ticket:
    number: int
    title: str
    body: str
    created: float
    comments: list[str] = field(default_factory=list)
    open: bool = True
    closed_by: str = ""
    # The rest, in the tracker's own words.
    fields: dict = field(default_factory=dict)


def basic(user):
    return "Basic " + base64.b64encode(f"{user}:{SECRET}".encode()).decode()


def refusal(kind, body):
    return kind(text=json.dumps(body), content_type="application/json")


class StandIn:
    """`async with JiraCloud() as jira`, and give `jira.settings` as the `tickets` section."""

    section: str
    credentials = ("Authorization", f"Bearer {SECRET}")

    def __init__(self, now=time.time, **keys):
        self.now, self.keys = now, {"pollEvery": "200ms", "searchLag": "1s", **keys}
        self.tickets: list[Ticket] = []
        self.deleted: list[Ticket] = []
        self.requests: list[tuple[str, str]] = []
        # Seconds until a search finds a new ticket, and the most rows in a page.
        self.lag, self.page_size = 0.0, 100
        # What the account may do.
        self.may_see = self.may_comment = self.may_close = self.may_reopen = True
        # If set, it answers in place of the tracker: `async (request, handler) -> response`.
        self.meddler = None

    async def __aenter__(self):
        app = web.Application(middlewares=[self._front])
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def settings(self):
        return {self.section: self.required_keys() | self.keys}

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def close(self, ticket, done: bool, by: str):
        ticket.open, ticket.closed_by = False, by
        ticket.fields |= self.closed_as(done)

    def reopen(self, ticket):
        ticket.open, ticket.closed_by = True, ""

    def delete(self, ticket):
        self.tickets.remove(ticket)
        self.deleted.append(ticket)

    def add(self, title, body, **fields):
        number = len(self.tickets) + len(self.deleted) + 1
        self.tickets.append(Ticket(number, title, body, self.now(), fields=fields))
        return self.tickets[-1]

    def at_write(self, meddler, skip=0):
        """Meddle with one write, after letting `skip` of them pass."""
        turn = len(self.writes) + skip + 1

        async def once(request, handler):
            if request.method == "GET" or len(self.writes) != turn:
                return await handler(request)
            return await meddler(request, handler)

        self.meddler = once

    def lose_reply(self, skip=0):
        """The next write takes effect, and then the connection drops."""

        async def lose(request, handler):
            reply = await handler(request)
            request.transport.abort()
            return reply

        self.at_write(lose, skip)

    def answer(self, status, headers=None, body=None):
        """Answer every request so, and do nothing."""

        async def fixed(request, handler):
            return web.json_response(body or {}, status=status, headers=headers)

        self.meddler = fixed

    def numbered(self, number):
        return next((t for t in self.tickets if t.number == int(number) and self.may_see), None)

    def indexed(self):
        """What a search finds. It is slow to learn of a new ticket, and to forget a deleted one."""
        known = self.tickets + (self.deleted if self.lag else [])
        return [t for t in known if t.created + self.lag <= self.now() and self.may_see]

    @web.middleware
    async def _front(self, request, handler):
        self.requests.append((request.method, request.path))
        name, value = self.credentials
        if (given := request.headers.get(name)) != value:
            return self.stranger(request, given)
        return await (self.meddler(request, handler) if self.meddler else handler(request))

    def stranger(self, request, given):
        # As a careless gateway does, it quotes what it was sent.
        return web.json_response(self.complaint(f"{given} is not accepted"), status=401)

    def refuse(self, kind, message):
        return refusal(kind, self.complaint(message))

    def complaint(self, message):
        return {"message": message}
