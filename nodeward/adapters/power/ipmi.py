"""Power-cycles a machine through its BMC, with ipmitool over IPMI 2.0."""

import logging
import re
import shutil
from pathlib import Path

from nodeward.adapters.power.addresses import bmc_host
from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.adapters.power.program import Ended, run_program
from nodeward.config.power import Ipmi
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

_NO_SESSION = "Unable to establish IPMI v2 / RMCP+ session"
# The answers by which a BMC says that it did nothing. "Timeout" and "Unspecified error" do not.
_REFUSED = re.compile(
    r"Set Chassis Power Control to \S+ failed: (Insufficient privilege|Invalid command"
    r"|Invalid data field|Command not supported in present state|Node busy)"
)


class IpmiRebooter:
    repeatable = False

    def __init__(self, settings: Ipmi, folder: Path, timeout: float) -> None:
        self._settings, self._folder, self._timeout = settings, folder, timeout

    async def send(self, request: RebootRequest) -> None:
        host = bmc_host(self._settings, request)
        action = "cycle"
        if not await self._is_on(host):
            log.info("%s is off, so it is powered on and not cycled", request.node)
            action = "on"
        # By default ipmitool repeats a command that gets no answer, which could cycle twice.
        reply_timeout = max(1, min(10, int(self._timeout / 6)))
        ended = await self._power(host, action, "-R", "1", "-N", str(reply_timeout))
        if not ended.status:
            return
        if _NO_SESSION in ended.output or _REFUSED.search(ended.output):
            raise NotSentError(f"{host} did not take power {action}: {ended}")
        raise ServiceError(f"{host} did not confirm power {action}: {ended}")

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A power cycle cannot be undone."""

    async def check(self) -> list[str]:
        return [] if shutil.which("ipmitool") else ["ipmitool is not on PATH. Install it"]

    async def _is_on(self, host: str) -> bool:
        try:
            ended = await self._power(host, "status")
        except ServiceError as error:
            raise NotSentError(f"{host} did not give its power state: {error}") from error
        state = re.search(r"^Chassis Power is (on|off)$", ended.output, re.MULTILINE)
        if ended.status or not state:
            hint = ". Check the address, user, password, privilege and cipherSuite"
            raise NotSentError(
                f"{host} did not give its power state: {ended}"
                + (hint if _NO_SESSION in ended.output else "")
            )
        return state[1] == "on"

    async def _power(self, host: str, action: str, *options: str) -> Ended:
        settings = self._settings
        argv = [
            *("ipmitool", "-I", "lanplus", "-H", host, "-p", str(settings.port)),
            *("-U", settings.user, "-E", "-L", settings.privilege.upper()),
            *("-C", str(settings.cipher_suite), *options, "chassis", "power", action),
        ]
        password = settings.password.get_secret_value()
        # ipmitool prefers the first, so one in the engine's own environment must not survive.
        environment = {"IPMITOOL_PASSWORD": password, "IPMI_PASSWORD": password}
        # A request takes two calls, and both must fit into the time limit.
        return await run_program(argv, self._folder, self._timeout / 2, environment)
