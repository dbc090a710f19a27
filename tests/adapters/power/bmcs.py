"""A stand-in BMC with a machine behind it, laid out as each vendor's is."""

import base64
import socket
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from nodeward.adapters.power.redfish import RedfishRebooter
from nodeward.config.power import Redfish

from .rigs import HOST, PASSWORD, SYSTEM_UUID, about_to_cycle

SYSTEMS, SESSIONS = "/redfish/v1/Systems", "/redfish/v1/Sessions"
BASEBOARD = "HGX_Baseboard_0"
_COMMON = ["On", "ForceOff", "ForceRestart", "GracefulShutdown"]
# The host's ID, the other systems, the reset types, and whether those are in an ActionInfo.
VENDORS = {
    "DGX H100": ("DGX", [BASEBOARD], _COMMON, True),
    "GH200 and GB200": ("System_0", [BASEBOARD], [*_COMMON, "PowerCycle"], True),
    "iDRAC": ("System.Embedded.1", [], [*_COMMON, "PowerCycle"], False),
    "iLO": ("1", [], _COMMON, False),
}


@asynccontextmanager
async def serving(kind, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    listener = socket.create_server((HOST, 0))
    bmc = kind(listener.getsockname()[1], certificate[0])
    runner = web.ServerRunner(web.Server(bmc.answer, handler_cancellation=True), shutdown_timeout=1)
    await runner.setup()
    bmc.site = web.SockSite(runner, listener, ssl_context=tls)
    await bmc.site.start()
    try:
        yield bmc
    finally:
        await runner.cleanup()


class Bmc:
    def __init__(self, port, certificate):
        self.port, self.certificate, self.cluster = port, certificate, about_to_cycle()
        self.be("DGX H100")
        self.power, self.cuts, self.resets, self.seen = "On", 0, [], []
        # A reset takes effect only after this many reads of the system.
        self.lag, self.pending = 1, []
        self.takes_basic, self.sessions, self.logins = True, set(), 0
        self.knows_its_name = True
        # If set, it answers in place of the BMC: `async (request, handler) -> response`.
        self.meddler = None

    def be(self, vendor):
        self.system, self.others, self.offered, self.has_info = VENDORS[vendor]

    def driver(self, timeout=5, **keys):
        given = {"allowedAddresses": [HOST, "localhost"], "port": self.port, "user": "nodeward"}
        given |= {"caFile": self.certificate, "password": PASSWORD}
        return RedfishRebooter(Redfish.model_validate(given | keys), timeout, self.cluster)

    async def answer(self, asked):
        self.seen.append((asked.method, asked.path))
        return await (self.meddler(asked, self._answer) if self.meddler else self._answer(asked))

    async def _answer(self, asked):
        path, token = asked.path, asked.headers.get("X-Auth-Token")
        if not self.knows_its_name and asked.url.host != HOST:
            return web.Response(status=400, text="<h1>Bad Request</h1>")
        if path == "/redfish/v1/":
            links = {"Sessions": {"@odata.id": SESSIONS}}
            return web.json_response({"Systems": {"@odata.id": SYSTEMS}, "Links": links})
        if path == SESSIONS:
            return self._log_in(await asked.json())
        basic = "Basic " + base64.b64encode(f"nodeward:{PASSWORD}".encode()).decode()
        is_basic = self.takes_basic and asked.headers.get("Authorization") == basic
        if not (is_basic or token in self.sessions):
            return web.Response(status=401)
        if asked.method == "DELETE":
            self.sessions.remove(path.removeprefix(f"{SESSIONS}/"))
            return web.Response(status=204)
        if asked.method == "POST" and path == f"{SYSTEMS}/{self.system}/Reset":
            return self._reset((await asked.json())["ResetType"])
        return web.json_response(self._read(path))

    def _log_in(self, given):
        self.logins += 1
        if given != {"UserName": "nodeward", "Password": PASSWORD}:
            return web.Response(status=401)
        self.sessions.add(token := f"token{self.logins}")
        where = f"https://its-own-name.invalid{SESSIONS}/{token}"
        return web.Response(status=201, headers={"X-Auth-Token": token, "Location": where})

    def _reset(self, kind):
        if kind not in self.offered:
            return web.Response(status=400)
        self.resets.append(kind)
        if state := {"ForceOff": "Off", "On": "On"}.get(kind):
            self.pending = [self.power] * self.lag + [state]
        return web.Response(status=204)

    def _read(self, path):
        name, own = path.rpartition("/")[2], f"{SYSTEMS}/{self.system}"
        if path == SYSTEMS:
            names = [*self.others, self.system]
            members = [{"@odata.id": f"{SYSTEMS}/{one}"} for one in names]
            return {"Members": members, "Members@odata.count": len(members)}
        if name in self.others:
            return {"UUID": "9f8e7d6c-5b4a-4392-8170-6f5e4d3c2b1a", "PowerState": "On"}
        if name == "Info":
            return {"Parameters": [{"Name": "ResetType", "AllowableValues": self.offered}]}
        if self.pending:
            before, self.power = self.power, self.pending.pop(0)
            self.cuts += (before, self.power) == ("On", "Off")
        action = {"target": f"{own}/Reset"}
        if self.has_info:
            action["@Redfish.ActionInfo"] = f"{own}/Info"
        else:
            action["ResetType@Redfish.AllowableValues"] = self.offered
        actions = {"#ComputerSystem.Reset": action}
        return {"UUID": SYSTEM_UUID, "PowerState": self.power, "Actions": actions}
