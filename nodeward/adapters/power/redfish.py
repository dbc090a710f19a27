"""Power-cycles a machine through its BMC, with Redfish's ComputerSystem.Reset."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from nodeward.adapters.power.addresses import bmc_host, fill, is_named
from nodeward.adapters.power.base import (
    MachineOffError,
    NotSentError,
    NotSentYetError,
    RebootRequest,
)
from nodeward.adapters.power.identity import confirm, describe, request_for
from nodeward.adapters.power.power_cuts import clear_cut, cut_at, cutting, is_cut_over
from nodeward.adapters.power.redfish_client import LoginError, NoAnswerError, at, connect, tls
from nodeward.adapters.power.redfish_system import System, find_system
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.config.power import Redfish
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.nodes import Node
from nodeward.model.wording import listing

log = logging.getLogger(__name__)

# ForceRestart is a warm reset. OpenBMC's PowerCycle first asks the host to shut down, which a hung
# one does not do, and many BMCs have none.
_OFF_THEN_ON = "ForceOff, then On"
_LOOK_EVERY = 1.0
# For the GPUs' power rails to run down.
_STAY_OFF = 5.0
# A BMC acts on a request some time after it has accepted it.
_OFF_ACTS_WITHIN, _ON_ACTS_WITHIN = 2 * MINUTE, 20.0


class RedfishRebooter:
    repeatable = False

    def __init__(self, settings: Redfish, timeout: float, scheduler: Scheduler) -> None:
        self._settings, self._timeout, self._scheduler = settings, timeout, scheduler
        self._cycling: set[str] = set()

    async def send(self, request: RebootRequest) -> None:
        async with self._system(request) as (system, offered):
            state = at(system.described, "PowerState")
            if state == "Off" and not request.may_power_on:
                raise MachineOffError(f"{system.bmc.host} shows the power as off")
            reset_type = self._choose(system, offered, state)
            if reset_type == _OFF_THEN_ON:
                self._cycling.add(request.node)
                try:
                    await self._cycle(system, request.node)
                finally:
                    self._cycling.discard(request.node)
                return
            if reset_type == "On":
                log.info("%s is off, so it is powered on and not cycled", request.node)
            async with self._in_time(
                ServiceError, f"{system.bmc.host} did not confirm {reset_type}"
            ):
                await system.reset_and_follow(reset_type)

    async def restore_power(self, node: Node) -> bool:
        if not (cut := cut_at(node)):
            return False
        if node.name in self._cycling:
            raise NotSentYetError("its power cycle is still under way")
        if await is_cut_over(self._scheduler, node):
            return False
        request = request_for(node, node.boot_id, 0, self._scheduler.inventory.nodes.values())
        async with self._system(request) as (system, _):
            was_off = await self._power_on(system, cut, _OFF_ACTS_WITHIN + self._timeout)
        await clear_cut(self._scheduler, node.name, cut)
        return was_off

    async def probe(self, request: RebootRequest) -> str:
        async with self._system(request) as (system, offered):
            state = at(system.described, "PowerState")
            reset_type = self._choose(system, offered, state and "On")
            return (
                f"{system.bmc.host} accepts the login. {describe(request, _ids(system))} "
                f"Its system {system.name} is {system.bmc.quote(str(state or 'there')).lower()}, "
                f"and a power cycle is {reset_type}."
            )

    async def trouble(self, request: RebootRequest) -> str:
        if cut_at(self._scheduler.inventory.nodes.get(request.node)):
            return "the machine may be off: its BMC has not confirmed that the power is back"
        return ""

    async def withdraw(self, node: str) -> None:
        """A reset cannot be undone."""

    async def check(self) -> list[str]:
        try:
            tls(self._settings)
        except NotSentError as error:
            return [str(error)]
        return []

    @asynccontextmanager
    async def _system(self, request: RebootRequest) -> AsyncIterator[tuple[System, list[str]]]:
        """The node's own machine, and the reset types that it offers. This only reads."""
        settings, node = self._settings, request.node
        host = bmc_host(settings, request)
        async with connect(host, settings, self._timeout) as bmc:
            try:
                async with self._in_time(NotSentYetError, f"{host} did not describe its system"):
                    system = await find_system(bmc, fill(settings.system or "", node))
                    confirm(request, host, _ids(system), named=is_named(settings, node, host))
                    system.reset_url()
                    offered = await system.reset_types()
            except (NotSentYetError, NoAnswerError) as error:
                raise NotSentYetError(str(error)) from None
            except ServiceError as error:
                raise NotSentError(str(error)) from None
            yield system, offered

    def _choose(self, system: System, offered: list[str], state: object) -> str:
        bmc, configured = system.bmc, self._settings.reset_type
        if state == "PoweringOff":
            raise NotSentYetError(f"{bmc.host} says that the machine is powering off")
        if state == "Off" or configured:
            wanted = "On" if state == "Off" else str(configured)
            if not offered or wanted in offered:
                return wanted
            problem = f"does not offer the reset type {wanted}"
        elif state and (not offered or {"ForceOff", "On"} <= set(offered)):
            return _OFF_THEN_ON
        elif not offered or "PowerCycle" in offered:
            return "PowerCycle"
        else:
            problem = "offers no way to cut the power and restore it. Set resetType"
        raise NotSentError(f"{bmc.host} {problem}. It offers: {bmc.quote(listing(offered, 15))}")

    async def _cycle(self, system: System, node: str) -> None:
        doubt, late = "", f"{system.bmc.host} did not confirm ForceOff"
        try:
            async with cutting(self._scheduler, node) as cut, self._in_time(ServiceError, late):
                await system.reset("ForceOff")
        except NotSentError:
            raise
        except ServiceError as error:
            doubt = f"{error}; "
        try:
            was_off = await self._power_on(system, cut, self._timeout)
        except ServiceError as error:
            # Never a NotSentError: ForceOff has been sent.
            raise ServiceError(f"{doubt}after ForceOff, {error}") from None
        # A note that stays is cleared by `restore_power`, or ends with the next boot.
        with suppress(ServiceError):
            await clear_cut(self._scheduler, node, cut)
        if not was_off:
            raise ServiceError(f"{doubt}{system.bmc.host} did not show the machine as off")

    async def _power_on(self, system: System, cut: float, limit: float) -> bool:
        """Returns once the machine is on and will stay so. True: it was off."""
        trouble = f"{system.bmc.host} did not show the machine as off"
        send_at, deadline = 0.0, time.time() + limit
        while True:
            try:
                state = await system.power()
                if state in ("On", "PoweringOn") and (
                    send_at or time.time() > cut + _OFF_ACTS_WITHIN
                ):
                    return bool(send_at)
                if state == "Off":
                    trouble = f"{system.bmc.host} shows the machine as still off"
                    send_at = send_at or time.time() + _STAY_OFF
                    if time.time() >= min(send_at, deadline):
                        await system.reset("On")
                        send_at = time.time() + _ON_ACTS_WITHIN
            except LoginError:
                raise
            except ServiceError as error:
                # Even a 400 may pass: iLO answers so while it is busy with ForceOff.
                trouble = str(error)
            if time.time() > deadline:
                raise ServiceError(trouble)
            await asyncio.sleep(_LOOK_EVERY)

    @asynccontextmanager
    async def _in_time(self, kind: type[ServiceError], what: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise kind(f"{what} within {format_duration(self._timeout)}") from None


def _ids(system: System) -> list[object]:
    return [at(system.described, "UUID"), at(system.described, "SerialNumber")]
