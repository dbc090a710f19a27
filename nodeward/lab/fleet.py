"""The kubelets of the simulated machines. They update pod statuses, and run nothing."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from nodeward.adapters.schedulers.kubernetes.api import Api, Json, Reply
from nodeward.adapters.schedulers.kubernetes.feed import Feed
from nodeward.adapters.schedulers.kubernetes.objects import TASK_POD, time_of
from nodeward.errors import ServiceError
from nodeward.faults.catalog import FEWER_THAN_PEERS, FLAPPING
from nodeward.lab.machines import Machine

# A pod with this label ends up in that phase. With the value `Stuck`, it runs and never ends.
PHASE_LABEL = "lab.nodeward.dev/phase"
_FLAP_LASTS = 0.5


class Fleet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.machines: dict[str, Machine] = {}
        self.pods: dict[str, Json] = {}
        # Reboots of a node that had jobs or was not cordoned, according to the API server.
        self.harm: list[str] = []
        self.on_reboot: Callable[[Machine], None] | None = None
        # Returns the final status of one of the engine's task pods. If unset, they keep running.
        self.on_task_pod: Callable[[Machine, Json], Json | None] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def add(self, machine: Machine) -> Machine:
        self.machines[machine.name] = machine
        (await self._api.call("POST", "/api/v1/nodes", machine.node())).require()
        return machine

    async def remove(self, machine: Machine) -> None:
        await self._api.call("DELETE", f"/api/v1/nodes/{machine.name}")
        self.machines.pop(machine.name, None)
        await asyncio.gather(*map(self._delete_pod, self.pods_on(machine)))

    async def report(self, machine: Machine) -> None:
        """Tell the API server how the machine is now."""
        path = f"/api/v1/nodes/{machine.name}/status"
        await self._call_with_retries("PATCH", path, {"status": machine.status()})

    async def inject(self, machine: Machine, fault: str, *, incurable: bool = False) -> None:
        machine.break_gpu(fault, incurable=incurable)
        if fault == FEWER_THAN_PEERS:
            # It joins as a new Node, so that nothing has counted its GPUs before.
            await self.remove(machine)
            await self.add(machine)
        elif fault == FLAPPING:
            self.in_background(self._flap(machine))
        await self.report(machine)

    async def boot(self, machine: Machine) -> None:
        machine.boot()
        await self.report(machine)
        for pod in self.pods_on(machine):
            self._sync_pod(pod)

    async def reboot(self, machine: Machine, *, cold: bool = False) -> None:
        """The machine has been told to reboot, by whichever driver. `cold` cuts its power."""
        (machine.power_cycles if cold else machine.reboots).append(time.time())
        if self.on_reboot:
            self.on_reboot(machine)
        node = (await self._call_with_retries("GET", f"/api/v1/nodes/{machine.name}")).body
        if not node.get("spec", {}).get("unschedulable"):
            self.harm.append(f"{machine.name} was rebooted while it took jobs")
        on_it = f"/api/v1/pods?fieldSelector=spec.nodeName%3D{machine.name}"
        pods = (await self._call_with_retries("GET", on_it)).body["items"]
        # A dead kubelet never confirms an eviction, so there an evicted pod does not count.
        pods = [pod for pod in pods if machine.up or "deletionTimestamp" not in pod["metadata"]]
        # Nor does one that has had all of its grace period.
        pods = [pod for pod in pods if not _is_past_grace(pod)]
        if jobs := [pod["metadata"]["name"] for pod in pods if _is_a_job(pod)]:
            self.harm.append(f"{machine.name} was rebooted under {', '.join(jobs)}")
        if cold:
            machine.incurable -= machine.needs_cold_start
        if cold or not machine.ignores_reboots:
            self.in_background(self._go_down_and_up(machine))

    def pods_on(self, machine: Machine) -> list[Json]:
        return [pod for pod in self.pods.values() if pod["spec"].get("nodeName") == machine.name]

    def jobs_on(self, machine: Machine) -> list[Json]:
        return [pod for pod in self.pods_on(machine) if _is_a_job(pod)]

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def start(self) -> None:
        for path, on_change in (("nodes", self._node_changed), ("pods", self._pod_changed)):
            self.in_background(Feed(self._api, f"/api/v1/{path}", on_change).follow(lambda _: None))

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _flap(self, machine: Machine) -> None:
        while FLAPPING in machine.faults and not machine.cordoned:
            for failing in (True, False):
                machine.flap(failing=failing)
                await self.report(machine)
                await asyncio.sleep(_FLAP_LASTS)

    async def _go_down_and_up(self, machine: Machine) -> None:
        if machine.down_for:
            machine.up, machine.changed_at = False, time.time()
            await self.report(machine)
            await asyncio.sleep(machine.down_for)
        await self.boot(machine)

    def _node_changed(self, name: str, node: Json | None) -> None:
        machine = self.machines.get(name)
        if machine and node and bool(node["spec"].get("unschedulable")) != machine.cordoned:
            (machine.uncordons if machine.cordoned else machine.cordons).append(time.time())

    def _pod_changed(self, name: str, pod: Json | None) -> None:
        if pod is None:
            self.pods.pop(name, None)
        else:
            self.pods[name] = pod
            self._sync_pod(pod)

    def _sync_pod(self, pod: Json) -> None:
        machine = self.machines.get(pod["spec"].get("nodeName", ""))
        if not machine or not machine.up:
            return
        phase = pod["metadata"].get("labels", {}).get(PHASE_LABEL, "Running")
        if "deletionTimestamp" in pod["metadata"]:
            if phase != "Stuck":
                self.in_background(self._delete_pod(pod))
        elif pod["status"].get("phase") == "Pending":
            self.in_background(
                self._start_pod(machine, pod, "Running" if phase == "Stuck" else phase)
            )

    async def _start_pod(self, machine: Machine, pod: Json, phase: str) -> None:
        target_boot_id = _target_boot_id(pod)
        phase = "Succeeded" if target_boot_id else phase
        status: Json = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(phase == "Running")}],
        }
        if self.on_task_pod and TASK_POD in pod["metadata"].get("labels", {}):
            status = self.on_task_pod(machine, pod) or status
        # The revision makes this happen once, however often the pending pod was seen.
        patch = {
            "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
            "status": status,
        }
        started = await self._call_with_retries("PATCH", f"{_path(pod)}/status", patch)
        if started.ok and target_boot_id == machine.boot_id:
            await self.reboot(machine)

    async def _delete_pod(self, pod: Json) -> None:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self._call_with_retries("DELETE", _path(pod), options)

    async def _call_with_retries(self, method: str, path: str, body: Json | None = None) -> Reply:
        """Like a kubelet, retry while the API server is down or still starting."""
        while True:
            with suppress(ServiceError):
                reply = await self._api.call(method, path, body)
                if reply.status < 500 and reply.status != 429:
                    return reply
            await asyncio.sleep(0.2)


def _path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _target_boot_id(pod: Json) -> str:
    """The boot ID that a reboot pod names, if the pod is privileged and has hostPID."""
    container = pod["spec"]["containers"][0]
    able = pod["spec"].get("hostPID") and container.get("securityContext", {}).get("privileged")
    if not able or TASK_POD in pod["metadata"].get("labels", {}):
        return ""
    return next(
        (v.get("value", "") for v in container.get("env", []) if v["name"] == "BOOT_ID"), ""
    )


def _is_past_grace(pod: Json) -> bool:
    return 0 < time_of(pod["metadata"].get("deletionTimestamp")) < time.time()


def _is_a_job(pod: Json) -> bool:
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    finished = pod["status"].get("phase") in ("Succeeded", "Failed")
    return not (finished or owners & {"DaemonSet", "Node"} or _target_boot_id(pod))


@asynccontextmanager
async def simulated_fleet(api: Api) -> AsyncIterator[Fleet]:
    fleet = Fleet(api)
    fleet.start()
    try:
        yield fleet
    finally:
        fleet.stop()
