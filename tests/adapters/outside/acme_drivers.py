"""A scheduler, a power driver and a tracker, as another package would write them."""

import asyncio

from pydantic import field_validator

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.fields import LocalPath, Token
from nodeward.model.fields import Section
from nodeward.model.nodes import Node
from nodeward.model.tickets import Posted, TicketRef


class Farm(Section):
    host_names: list[str]


class FarmScheduler:
    def __init__(self, settings: Farm, cluster):
        self.inventory, self._names = Inventory(), [f"{cluster}-{n}" for n in settings.host_names]

    async def follow(self):
        for name in self._names:
            self.inventory.put(name, Node(name, name))
        self.inventory.loaded.set()
        await asyncio.Event().wait()

    async def check(self, steps):
        return []

    async def close(self):
        pass


class Login(Section):
    token: Token

    @field_validator("token")
    @classmethod
    def _is_ours(cls, token):
        """Careless on purpose, as are the other messages here: they quote the secret."""
        if (text := token.get_secret_value()).startswith("bug-"):
            raise KeyError(text)
        if not text.startswith("acme-"):
            raise ValueError(f"{text} is not an Acme token")
        return token


class Outlet(Section):
    log: LocalPath
    logins: list[Login] = []
    off_seconds: int = 5


class OutletRebooter:
    repeatable = False

    def __init__(self, settings: Outlet, step, timeout):
        self._settings, self._what = settings, f"{step} {timeout:g}"

    async def send(self, request):
        self._settings.log.write_text(f"{request.node} {self._what} {self._settings.off_seconds}")

    async def check(self):
        for login in self._settings.logins:
            raise RuntimeError(f"refused {login.token.get_secret_value()}")
        return []


class Helpdesk:
    poll_every = None

    async def post(self, event, filing):
        return Posted(TicketRef(f"ACME-{event.node}"))

    async def check(self):
        return []

    async def close(self):
        pass


async def open_helpdesk(settings: Login):
    if "expired" in (token := settings.token.get_secret_value()):
        raise RuntimeError(f"cannot log in with {token}")
    return Helpdesk()
