"""Reboots, stops and starts, or replaces the instance that a node's provider ID names."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from nodeward.adapters.power.base import (
    MachineOffError,
    NodeSilentError,
    NotSentError,
    NotSentYetError,
    RebootRequest,
    not_sent,
)
from nodeward.adapters.power.clouds.base import Cloud, Instance, State, replaced_if_stopped
from nodeward.adapters.power.identity import MACHINE_ID, matches, request_for
from nodeward.adapters.power.power_cuts import clear_cut, cut_at, cutting, is_cut_over
from nodeward.adapters.schedulers.base import Scheduler, list_nodes
from nodeward.config.power import CloudStop
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE, Section, format_duration
from nodeward.model.nodes import Node
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line

Answer = TypeVar("Answer")

_LOOK_EVERY = 5.0
# A cloud shows the effect of a request some time after it has accepted it.
_STOP_SHOWS_WITHIN, _START_SHOWS_WITHIN = 2 * MINUTE, 30.0
# A large GPU machine can take many minutes to stop.
_CYCLE_ENDS_WITHIN = 30 * MINUTE
_MOST_CHECKED = 5


class _NotFoundError(NotSentError):
    """The cloud knows no such instance."""


class CloudRebooter:
    repeatable = False

    def __init__(
        self, cloud: Cloud, settings: Section, step: Step, timeout: float, scheduler: Scheduler
    ) -> None:
        self._cloud, self._step, self._timeout, self._scheduler = cloud, step, timeout, scheduler
        self._allowed = settings if isinstance(settings, CloudStop) else CloudStop()
        # By node: why its instance is not running yet.
        self._waits: dict[str, str] = {}

    async def send(self, request: RebootRequest) -> None:
        """A stopped instance is started by `restore_power`, which every worker runs."""
        instance = await self._vet(request)
        is_stopped = instance.state is State.STOPPED
        if is_stopped and not request.may_power_on:
            raise MachineOffError(f"{self._cloud.name} shows {instance.name} as stopped")
        if self._step is Step.POWER_CYCLE and (self._cloud.stays_stopped or is_stopped):
            self._waits.pop(request.node, None)
            async with cutting(self._scheduler, request.node):
                if not is_stopped:
                    await self._write(lambda: self._cloud.send(instance, self._step))
        else:
            await self._write(lambda: self._cloud.send(instance, self._step))

    async def restore_power(self, node: Node) -> bool:
        if not (cut := cut_at(node)) or await is_cut_over(self._scheduler, node):
            return False
        request = request_for(node, node.boot_id, 0, self._scheduler.inventory.nodes.values())
        try:
            started = await self._start_once_stopped(request, cut)
        except _NotFoundError:
            started = False
        except ServiceError as error:
            self._waits[node.name] = str(error)
            # Even a refusal is tried again: no account locks, and a role or a quota can be fixed.
            raise NotSentYetError(str(error)) from None
        self._waits.pop(node.name, None)
        await clear_cut(self._scheduler, node.name, cut)
        return started

    async def probe(self, request: RebootRequest) -> str:
        instance = await self._vet(request)
        return f"Its instance on {self._cloud.name} is {instance.name}, which is {instance.state}."

    async def trouble(self, request: RebootRequest) -> str:
        if not cut_at(self._scheduler.inventory.nodes.get(request.node)):
            return ""
        return self._waits.get(request.node, "its instance is stopping, and will then be started")

    async def withdraw(self, node: str) -> None:
        """A cloud's request cannot be undone."""

    async def check(self) -> list[str]:
        """Passes if the step could be sent for some kind of GPU node, since pools may differ."""
        nodes, problems = await list_nodes(self._scheduler), []
        known = [node for node in nodes if node.machine.provider_id]
        with_gpus = [node for node in known if node.whole_gpus.resources]
        kinds = {n.labels.get("node.kubernetes.io/instance-type"): n for n in with_gpus or known}
        # While the GPU pools are scaled to zero, another node still proves the credentials.
        attempt = self._vet if with_gpus else self._find
        for node in list(kinds.values())[:_MOST_CHECKED]:
            try:
                await attempt(request_for(node, node.boot_id, 0, nodes))
            except ServiceError as error:
                problems.append(f"{node.name}: {error}")
            else:
                return []
        return problems or ["no node has a spec.providerID, by which its instance is found"]

    async def _find(self, request: RebootRequest) -> Instance:
        """The node's own instance. A node can choose its provider ID, but not its name."""
        if twin := request.twins.get("provider_id"):
            raise NotSentError(f"{twin} gives the same provider ID")
        instance = await self._read(lambda: self._cloud.find(request.provider_id))
        if instance.state is State.GONE:
            raise _NotFoundError(f"{instance.name} is {instance.state}")
        ours = {request.node.lower(), request.node.lower().partition(".")[0]}
        if not (ours & {*map(str.lower, instance.host_names)} or matches(request, [instance.id])):
            raise NotSentError(
                f"{instance.name} may be another machine: it does not have the node's name. "
                f"If the providerID is right, give the node the label {MACHINE_ID}={instance.id}"
            )
        return instance

    async def _vet(self, request: RebootRequest) -> Instance:
        instance, step = await self._find(request), self._step
        if instance.state is State.CHANGING and step is not Step.REPLACE:
            raise NotSentYetError(f"{instance.name} is {instance.state}")
        if instance.state is State.STOPPED and step is Step.REBOOT:
            raise NodeSilentError(f"{instance.name} is {instance.state}")
        if request.claim and step is Step.POWER_CYCLE and self._cloud.stays_stopped:
            raise replaced_if_stopped(instance, "Karpenter")
        losses = await self._read(lambda: self._cloud.vet(instance, step))
        harms = []
        if losses.local_data and not self._allowed.allow_local_data_loss:
            harms.append("erase its local disks (to accept that, set allowLocalDataLoss)")
        if losses.capacity and not self._allowed.allow_capacity_loss:
            harms.append(
                "give up capacity that is not reserved, so it might not start again "
                "(to accept that, set allowCapacityLoss)"
            )
        if harms and instance.state is State.RUNNING:
            raise NotSentError(f"a stop of {instance.name} would {', and '.join(harms)}")
        return instance

    async def _start_once_stopped(self, request: RebootRequest, cut: float) -> bool:
        """Returns once the instance runs and will go on running. True: this call started it."""
        started_at, deadline = 0.0, time.time() + _CYCLE_ENDS_WITHIN
        while True:
            instance, now = await self._find(request), time.time()
            stop_would_show = now > cut + self._timeout + _STOP_SHOWS_WITHIN
            if instance.state is State.RUNNING and (started_at or stop_would_show):
                return bool(started_at)
            if instance.state is State.STOPPED and not started_at:
                await self._write(partial(self._cloud.start, instance))
                started_at = time.time()
                self._waits[request.node] = f"{instance.name} has stopped, and is starting"
            elif instance.state is State.STOPPED and now > started_at + _START_SHOWS_WITHIN:
                raise ServiceError(
                    f"{instance.name} is still stopped after a start. "
                    f"{self._cloud.name} may have no capacity for it"
                )
            if now > deadline:
                raise ServiceError(f"{instance.name} is still {instance.state}")
            await asyncio.sleep(_LOOK_EVERY)

    async def _read(self, call: Callable[[], Answer]) -> Answer:
        try:
            return await asyncio.wait_for(asyncio.to_thread(call), self._timeout)
        except NotSentError:
            raise
        except Exception as error:  # noqa: BLE001 - an SDK's errors have no common base
            status, said = self._explain(error)
            raise (_NotFoundError(said) if status == 404 else not_sent(status, said)) from None

    async def _write(self, call: Callable[[], None]) -> None:
        try:
            await asyncio.wait_for(asyncio.to_thread(call), self._timeout)
        except Exception as error:  # noqa: BLE001 - as above
            status, said = self._explain(error)
            was_refused = 400 <= status < 500 and status != 408
            raise (not_sent(status, said) if was_refused else ServiceError(said)) from None

    def _explain(self, error: Exception) -> tuple[int, str]:
        if isinstance(error, TimeoutError):
            return 504, f"{self._cloud.name} did not answer within {format_duration(self._timeout)}"
        status, said = self._cloud.explain(error)
        return status or 502, f"{self._cloud.name}: {one_line(said)}"
