"""Power-cycles a machine through its BMC, with ipmitool over IPMI 2.0."""

import logging
import re
import shutil
from pathlib import Path
from uuid import UUID

from nodeward.adapters.power.addresses import bmc_host, is_named
from nodeward.adapters.power.base import (
    MachineOffError,
    NotSentError,
    NotSentYetError,
    RebootRequest,
)
from nodeward.adapters.power.identity import confirm, describe, is_uuid
from nodeward.adapters.power.program import Ended, run_program
from nodeward.config.power import Ipmi
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

_NO_SESSION = "Unable to establish IPMI v2 / RMCP+ session"
# The answers by which a BMC says that it did nothing. "Timeout" and "Unspecified error" do not.
_REFUSED = re.compile(
    r"Set Chassis Power Control to \S+ failed: (Insufficient privilege|Invalid command"
    r"|Invalid data field|Command not supported in present state|Cannot execute command"
    r"|Parameter out of range|Request data (truncated|length invalid)"
    r"|Node busy|BMC initialization in progress|Device firme?ware in update mode)"
)
# Nothing else is tried again: a wrong password would lock the account.
_PASSES = re.compile(
    r"Get Auth Capabilities error|no response from|insufficient resources|Timeout"
    r"|Node busy|initialization in progress|in update mode"
)
# `mc guid` guesses at the byte order, and prints it differently in each version.
_GET_SYSTEM_GUID = ("raw", "0x06", "0x37")


class IpmiRebooter:
    repeatable = False

    def __init__(self, settings: Ipmi, folder: Path, timeout: float) -> None:
        self._settings, self._folder, self._timeout = settings, folder, timeout

    async def send(self, request: RebootRequest) -> None:
        host, is_on, _ = await self._discover(request)
        if not (is_on or request.may_power_on):
            raise MachineOffError(f"{host} shows the power as off")
        action = "cycle" if is_on else "on"
        if action == "on":
            log.info("%s is off, so it is powered on and not cycled", request.node)
        # By default ipmitool repeats a command that gets no answer, which could cycle twice.
        once = ("-R", "1", "-N", str(max(1, min(10, int(self._timeout / 6)))))
        ended = await self._run(host, self._timeout / 2, *once, "chassis", "power", action)
        if not ended.status:
            return
        if _NO_SESSION in ended.output or _REFUSED.search(ended.output):
            raise _not_sent(f"{host} did not accept power {action}", ended)
        raise ServiceError(f"{host} did not confirm power {action}: {ended}")

    async def probe(self, request: RebootRequest) -> str:
        host, is_on, reported = await self._discover(request)
        state = "on" if is_on else "off"
        return f"{host} accepts the login. {describe(request, reported)} The machine is {state}."

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A power cycle cannot be undone."""

    async def check(self) -> list[str]:
        return [] if shutil.which("ipmitool") else ["ipmitool is not on PATH. Install it"]

    async def _discover(self, request: RebootRequest) -> tuple[str, bool, list[str]]:
        """The node's own BMC, whether the machine is on, and its IDs. This only reads."""
        host = bmc_host(self._settings, request)
        is_on, reported = await self._is_on(host), await self._ids(host, like=request.machine_id)
        confirm(request, host, reported, named=is_named(self._settings, request.node, host))
        return host, is_on, reported

    async def _is_on(self, host: str) -> bool:
        failure = f"{host} did not give its power state"
        ended = await self._read(host, failure, "chassis", "power", "status")
        state = re.search(r"^Chassis Power is (on|off)$", ended.output, re.MULTILINE)
        if ended.status or not state:
            raise _not_sent(failure, ended)
        return state[1] == "on"

    async def _ids(self, host: str, like: str) -> list[str]:
        """The machine's UUID, or its serial numbers. A BMC need not give either."""
        if not like:
            return []
        failure = f"{host} did not say which machine it controls"
        command = _GET_SYSTEM_GUID if is_uuid(like) else ("fru", "print", "0")
        ended = await self._read(host, failure, *command)
        if ended.status and (_NO_SESSION in ended.output or _PASSES.search(ended.output)):
            raise _not_sent(failure, ended)
        if is_uuid(like):
            rows = re.findall(r"^(?: [0-9a-f]{2}){16}$", ended.output, re.MULTILINE)
            return [str(UUID(bytes_le=bytes.fromhex(row))) for row in rows]
        # Several machines may share a chassis, so its serial number proves nothing.
        return re.findall(r"^ *(?:Product|Board) Serial *: (.+)$", ended.output, re.MULTILINE)

    async def _read(self, host: str, failure: str, *command: str) -> Ended:
        try:
            # Two reads and the command must fit into the time limit.
            return await self._run(host, self._timeout / 4, *command)
        except NotSentError:
            raise
        except ServiceError as error:
            raise NotSentYetError(f"{failure}: {error}") from error

    async def _run(self, host: str, limit: float, *arguments: str) -> Ended:
        settings = self._settings
        argv = [
            # Without -v, a refused login reads just like a BMC that does not answer.
            *("ipmitool", "-v", "-I", "lanplus", "-H", host, "-p", str(settings.port)),
            *("-U", settings.user, "-E", "-L", settings.privilege.upper()),
            *("-C", str(settings.cipher_suite), *arguments),
        ]
        password = settings.password.get_secret_value()
        # ipmitool prefers the first, so one in the engine's own environment must not survive.
        environment = {"IPMITOOL_PASSWORD": password, "IPMI_PASSWORD": password}
        return await run_program(argv, self._folder, limit, environment)


def _not_sent(failure: str, ended: Ended) -> NotSentError:
    if _PASSES.search(ended.output):
        return NotSentYetError(f"{failure}: {ended}")
    hint = ". Check the address, user, password, privilege and cipherSuite"
    return NotSentError(f"{failure}: {ended}{hint if _NO_SESSION in ended.output else ''}")
