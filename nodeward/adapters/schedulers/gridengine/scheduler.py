"""Disable, reschedule and enable on Grid Engine.

A disabled queue instance names no owner, so the hold lists those that nodeward disabled. It is
kept in a string attribute of the host.
"""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from nodeward.adapters.schedulers.batch.hosts import Boots, HostShell
from nodeward.adapters.schedulers.batch.jobs import unlisted_work
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.scheduler import BatchScheduler, gpus
from nodeward.adapters.schedulers.batch.shell import Shared, Shell
from nodeward.adapters.schedulers.gridengine.hosts import (
    MARKS,
    SLOTS_USED,
    configured_gpus,
    encode,
    longest_time,
    queues_of,
    read_hosts,
)
from nodeward.adapters.schedulers.gridengine.jobs import read_jobs, slots_listed
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import GridEngine
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import GPU, Hold, Node
from nodeward.model.wording import listing
from nodeward.policies.drain.pods import Pod

_QHOST = ("qhost", "-xml", "-q", "-F")
_QSTAT = ("qstat", "-xml", "-f", "-r", "-ext", "-s", "rs", "-u", "*")
_PING = ("sh", "-c", 'exec qping -info "$1" "${SGE_EXECD_PORT:-6445}" execd 1', "qping")
# The qmaster looks for silent hosts only now and then.
_NOTICED_WITHIN = 60.0
_HOW_TO_ADD = f"Add the line `{MARKS} {MARKS} RESTRING == NO NO NONE 0` with `qconf -mc`"


class GridEngineScheduler(BatchScheduler):
    def __init__(self, settings: GridEngine, folder: Path, locks: Locks) -> None:
        super().__init__(settings, Shell(settings, folder, {}), folder, locks)
        self._gpu = settings.gpu_resource
        self._boots = Boots(HostShell(settings.hosts, folder), settings.timeout / 4)
        self._all_jobs = Shared(self._read_jobs)
        self._consumable = ""

    async def close(self) -> None:
        self._boots.close()
        await super().close()

    async def _list(self) -> list[Node]:
        # An empty list would close every incident.
        if not (hosts := self._hosts_in(await self.shell.ask(*_QHOST))):
            raise ServiceError("qhost lists no host")
        # qhost gives the GPUs that are free. Each host's total would cost a call of its own.
        jobs = (await self._all_jobs())[0] if any(map(self._is_new, hosts)) else {}
        held = (host.name for host in hosts if host.hold)
        await self._boots.follow(held, wait=not self.inventory.loaded.is_set())
        return [self._node(host, jobs.get(host.name, [])) for host in hosts]

    async def _fetch(self, name: str) -> Node | None:
        ended = await self.shell.run(*_QHOST, "-h", name)
        listed = [] if ended.status else self._hosts_in(ended.answer)
        if not (host := next((host for host in listed if host.name == name), None)):
            # qhost fails alike for a host that is gone, and for a name server that is.
            return next((node for node in await self._list() if node.name == name), None)
        if host.hold:
            await self._boots.look(name)
        return self._node(host, [])

    def _hosts_in(self, text: str) -> list[Node]:
        return read_hosts(text, self._gpu, self.inventory.nodes)

    def _is_new(self, host: Node) -> bool:
        return host.name not in self.inventory.nodes

    def _node(self, host: Node, jobs: list[Pod]) -> Node:
        known = self.inventory.nodes.get(host.name)
        if host.hold:
            whole = host.hold.gpus
        else:
            counted = host.usable_gpus.get(GPU, 0) + sum(job.gpus for job in jobs)
            whole = gpus(max(counted, known.whole_gpus.resources.get(GPU, 0) if known else 0))
        # On an empty host the free GPUs are all that work, if a load sensor counts them.
        counts = host.shared_marks.get(SLOTS_USED) == "0" and host.usable_gpus
        return replace(
            host,
            boot_id=self._boots.id_of(host),
            whole_gpus=whole,
            usable_gpus=host.usable_gpus if counts else whole.resources,
        )

    async def _first_hold(self, node: Node, hold: Hold) -> Hold:
        count = configured_gpus(await self.shell.ask("qconf", "-se", node.name), self._gpu)
        boot_id = await self._boots.before_hold(node.name)
        return replace(hold, boot_id=boot_id, gpus=gpus(count) if count else hold.gpus)

    async def _apply_hold(self, node: Node, hold: Hold) -> None:
        enabled = [queue for queue, state in queues_of(node).items() if "d" not in state]
        ours = {**hold.restore, **dict.fromkeys(enabled, "enabled")}
        hold = replace(hold, restore=ours, foreign_cordon=bool(queues_of(node)) and not ours)
        # Store the list first, or a crash could leave disabled queues with no owner.
        await self._store(node, Marks(hold, node.reboot_intent))
        await self._switch("-d", node, enabled)

    async def _store(self, node: Node, marks: Marks) -> None:
        value = f"{MARKS}={encode(marks)}"
        ended = await self.shell.run(
            "qconf", "-mattr", "exechost", "complex_values", value, node.name
        )
        if ended.status:
            known = MARKS in await self._complexes()
            raise ServiceError(str(ended) if known else f"the hold cannot be stored. {_HOW_TO_ADD}")

    async def _undo_hold(self, node: Node, hold: Hold, left: Marks) -> None:
        if not node.keep_cordoned:
            await self._switch("-e", node, [q for q in queues_of(node) if q in hold.restore])
        await self._store(node, left)

    async def _switch(self, option: str, node: Node, queues: list[str]) -> None:
        if queues:
            await self.shell.ask("qmod", option, *(f"{queue}@{node.name}" for queue in queues))

    async def _jobs(self, name: str) -> list[Pod]:
        by_host, slots = await self._all_jobs()
        jobs = by_host.get(name, [])
        if not all(job.terminating for job in jobs):
            return jobs
        # A default filter in sge_qstat can hide a job, but not the slot that it takes.
        hosts = self._hosts_in(await self.shell.ask(*_QHOST, "-h", name))
        is_hidden = any(host.shared_marks.get(SLOTS_USED) != str(slots[name]) for host in hosts)
        return [*jobs, unlisted_work(name)] if is_hidden else jobs

    async def _read_jobs(self) -> tuple[dict[str, list[Pod]], Counter[str]]:
        if not self._consumable:
            self._consumable = (await self._complexes()).get(self._gpu, "NO")
        listed = await self.shell.ask(*_QSTAT)
        return read_jobs(listed, self._gpu, self._consumable), slots_listed(listed)

    async def _grace(self, job: Pod) -> float:
        return longest_time(await self.shell.ask("qconf", "-sq", job.namespace), "notify")

    async def _complexes(self) -> dict[str, str]:
        """Each attribute's name, and how it is consumed."""
        rows = map(str.split, (await self.shell.ask("qconf", "-sc")).splitlines())
        return {row[0]: row[5] for row in rows if len(row) > 5}

    async def _requeue(self, job: Pod) -> str:
        # For a job that is not rerunnable it does nothing, and still ends with status 0.
        return (await self.shell.run("qmod", "-rj", job.name)).said

    async def _kill(self, job: Pod) -> str:
        ended = await self.shell.run("qdel", job.name)
        return ended.said if ended.status else ""

    async def _failed_check(self, node: Node) -> FailedCheck | None:
        if trouble := self._boots.trouble(node.name):
            return FailedCheck(f"the host does not give its boot ID ({trouble})", unknown=True)
        if broken := [f"{q}@{node.name}" for q, state in queues_of(node).items() if "E" in state]:
            return FailedCheck(
                f"{listing(broken)} is in error, which `qmod -cq` clears", unknown=True
            )
        return await self._execd_missing(node.name)

    async def _execd_missing(self, name: str) -> FailedCheck | None:
        """For `max_unheard` after a boot, Grid Engine shows a host as up even with no execd."""
        unheard = longest_time(await self.shell.ask("qconf", "-sconf"), "max_unheard")
        if time.time() > self._boots.began(name) + unheard + _NOTICED_WITHIN:
            return None
        try:
            if not (await self.shell.run(*_PING, name)).status:
                return None
        except ServiceError:
            # A firewall may drop the ping. Then only the wait can tell.
            pass
        return FailedCheck("its execd has not answered qping since the boot", unknown=True)

    async def _setup_problems(self) -> list[str]:
        problems = []
        if MARKS not in await self._complexes():
            problems.append(f"Grid Engine has no attribute to keep holds in. {_HOW_TO_ADD}")
        user = (await self.shell.ask("id", "-un")).strip()
        if user not in (await self.shell.ask("qconf", "-sm")).split():
            problems.append(f"{user} is not a manager of Grid Engine: `qconf -am {user}`")
        return problems
