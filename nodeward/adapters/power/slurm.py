"""Reboots through Slurm, whose RebootProgram runs on the node once no job is left there."""

from nodeward.adapters.power.base import (
    NodeSilentError,
    NotSentError,
    NotSentYetError,
    RebootRequest,
)
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.schedulers.slurm.nodes import state_of
from nodeward.adapters.schedulers.slurm.scheduler import SlurmScheduler
from nodeward.errors import ServiceError

_REFUSALS = ("ermission denied", "Invalid user id", "Invalid power", "not supported", "sudo: ")
# `scontrol reboot` skips a node in these states, and still ends with status 0.
_SWITCHED_OFF = {"POWER_DOWN", "POWERING_DOWN", "POWERED_DOWN", "FUTURE"}


class SlurmRebooter:
    repeatable = False

    def __init__(self, scheduler: SlurmScheduler) -> None:
        self._slurm = scheduler

    async def send(self, request: RebootRequest) -> None:
        try:
            node = await self._slurm.read(request.node)
        except ServiceError as error:
            raise NotSentYetError(str(error)) from error
        if not (node and node.hold and node.cordoned):
            raise NotSentYetError("the node is no longer drained by nodeward")
        if state_of(node) & _SWITCHED_OFF:
            state = node.shared_marks["State"]
            raise NotSentError(
                f"Slurm does not reboot a node that is {state}. Power it up, then retry"
            )
        if "REBOOT_ISSUED" in state_of(node):
            raise NotSentYetError("Slurm waits for an earlier reboot, until its ResumeTimeout")
        try:
            await self._slurm.give_up_on_hung_jobs(node)
        except ServiceError as error:
            raise NotSentYetError(str(error)) from error
        # With ASAP, Slurm lifts the drain when the node is back. With no nextstate, it lifts the
        # drain when the request is cancelled.
        try:
            ended = await self._slurm.shell.run("scontrol", "reboot", "nextstate=DOWN", node.name)
        except NodeSilentError as error:
            # It is the host with Slurm's commands that is silent, and not the node.
            raise NotSentYetError(str(error)) from error
        if ended.status and "(connect failure)" in ended.said:
            raise NotSentYetError(str(ended))
        if "Skipping reboot" in ended.said and "REBOOT_REQUESTED" not in state_of(node):
            raise NotSentYetError(ended.said)
        if ended.status:
            refused = ended.status in NOT_STARTED or any(one in ended.said for one in _REFUSALS)
            raise (NotSentError if refused else ServiceError)(str(ended))

    async def trouble(self, request: RebootRequest) -> str:
        try:
            node = await self._slurm.read(request.node)
        except NotSentError as error:
            # It is this question that was not sent, and not the reboot.
            raise ServiceError(str(error)) from error
        if node and "REBOOT_REQUESTED" in state_of(node):
            return f"Slurm has not issued it yet: the node is {node.shared_marks['State']}"
        return ""

    async def withdraw(self, node: str) -> None:
        found = await self._slurm.read(node)
        if not (found and found.hold and found.reboot_intent):
            return
        if "REBOOT_REQUESTED" in state_of(found):
            await self._slurm.shell.ask("scontrol", "cancel_reboot", node)
        elif found.cordoned and "DRAIN" not in state_of(found):
            # The reboot has turned the drain into DOWN, which ReturnToService=2 would lift.
            await self._slurm.update(found, State="DRAIN", Reason=found.shared_marks["Reason"])

    async def check(self) -> list[str]:
        # It is a path, or the name of a PowerAction.
        if await self._slurm.setting("RebootProgram"):
            return []
        return ["slurm.conf sets no RebootProgram. Set one, or choose another reboot driver"]
