"""The lab's own web server: the exporters' metrics, a power switch, faults, and a ticket inbox."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.faults.catalog import FAULTS, known_fault
from nodeward.lab.machines import Machine
from nodeward.programs.process import free_port


class Fleet(Protocol):
    machines: dict[str, Machine]

    async def inject(self, machine: Machine, fault: str, *, incurable: bool = False) -> None: ...
    async def boot(self, machine: Machine) -> None: ...
    async def reboot(self, machine: Machine, *, cold: bool = False) -> None: ...


class Panel:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self.port = fleet, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ticket_events: list[Json] = []
        self.tracker_is_down = False

    def tickets(self, machine: Machine, event: str = "opened") -> list[Json]:
        return [e for e in self.ticket_events if e["node"] == machine.name and e["event"] == event]

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/metrics", self._metrics),
            web.post("/tickets", self._ticket),
            web.post("/machines/{name}/reboot", self._reboot),
            web.post("/machines/{name}/repair", self._repair),
            web.post("/machines/{name}/faults/{fault}", self._break),
        ]

    async def _metrics(self, _: web.Request) -> web.Response:
        machines = self._fleet.machines.values()
        return web.Response(
            text="".join(line for machine in machines for line in machine.metrics())
        )

    async def _ticket(self, request: web.Request) -> web.Response:
        if self.tracker_is_down:
            raise web.HTTPServiceUnavailable
        self.ticket_events.append(await request.json())
        return web.Response()

    async def _reboot(self, request: web.Request) -> web.Response:
        await self._fleet.reboot(self._machine(request), cold="cold" in request.query)
        return web.Response(text="It is rebooting.")

    async def _repair(self, request: web.Request) -> web.Response:
        machine = self._machine(request)
        machine.repair()
        await self._fleet.boot(machine)
        return web.Response(text=f"{machine.name} has new hardware. Now run `nodeward repaired`.")

    async def _break(self, request: web.Request) -> web.Response:
        machine = self._machine(request)
        try:
            fault = known_fault(request.match_info["fault"], machine.injectable)
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        await self._fleet.inject(machine, fault, incurable="incurable" in request.query)
        where = "GPU 0 of " if fault in FAULTS else ""
        return web.Response(text=f"{where}{machine.name} now shows {fault}.")

    def _machine(self, request: web.Request) -> Machine:
        if machine := self._fleet.machines.get(request.match_info["name"]):
            return machine
        raise web.HTTPNotFound(text=f"The lab's nodes are {', '.join(self._fleet.machines)}.")


@asynccontextmanager
async def open_panel(fleet: Fleet) -> AsyncIterator[Panel]:
    panel, app = Panel(fleet), web.Application()
    app.add_routes(panel.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", panel.port).start()
        yield panel
    finally:
        await runner.cleanup()
