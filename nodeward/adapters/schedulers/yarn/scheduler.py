"""Graceful decommission and recommission on YARN.

A decommissioned NodeManager exits, and is refused if it starts again. So YARN knows nothing of a
held node's health: the host itself is asked, and the release starts its NodeManager.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nodeward.adapters.schedulers.batch.hosts import Boots, HostShell
from nodeward.adapters.schedulers.batch.jobs import node_of, uid_on
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.scheduler import BatchScheduler, gpus
from nodeward.adapters.schedulers.batch.shell import Shared, Shell
from nodeward.adapters.schedulers.unreadable import last_known
from nodeward.adapters.schedulers.yarn.exclude_file import Entry, ExcludeFile, Exclusions
from nodeward.adapters.schedulers.yarn.rest import ALIVE, NodeManager, Rest
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import Yarn
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import Hold, Machine, Node
from nodeward.model.wording import listing
from nodeward.policies.drain.pods import Pod

# With no time limit: when one runs out, YARN kills the containers without asking anybody.
_REFRESH = ("yarn", "rmadmin", "-refreshNodes", "-g", "-1", "-server")
_TAKES_WORK = ("RUNNING", "UNHEALTHY", "NEW")
# A placeholder job for work that keeps a NodeManager running but has no container.
_REMAINING_WORK = "remaining-work"
_ASK_EVERY = 0.25
_ADDRESS = re.compile(r"\d+(\.\d+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*")


class YarnScheduler(BatchScheduler):
    def __init__(self, settings: Yarn, folder: Path, locks: Locks) -> None:
        super().__init__(settings, Shell(settings, folder, {}), folder, locks)
        self._settings, self._on_host = settings, HostShell(settings.hosts, folder)
        self._rest = Rest(self.shell, settings)
        self._file = ExcludeFile(self.shell, settings.exclude_file)
        self._boots = Boots(self._on_host, settings.timeout / 4)
        self._managers, self._exclusions = Shared(self._rest.node_managers), Shared(self._file.read)
        self._refresh = Shared(self._refresh_once)

    async def close(self) -> None:
        self._boots.close()
        await super().close()

    async def _list(self) -> list[Node]:
        excluded, managers = await self._exclusions(), await self._managers()
        # A ResourceManager that has just started lists nobody, and that would close incidents.
        if not managers and self.inventory.nodes.keys() - excluded.ours.keys():
            raise ServiceError("the ResourceManager lists no node")
        await self._boots.follow(excluded.ours, wait=not self.inventory.loaded.is_set())
        # An entry with no name could be that of any node which seems to be missing.
        names = {*managers, *excluded.ours, *(self.inventory.nodes if "" in managers else ())}
        return [self._node(name, managers, excluded) for name in names]

    async def _fetch(self, name: str) -> Node | None:
        excluded, managers = await self._exclusions(), await self._managers()
        if name in excluded.ours:
            await self._boots.look(name)
        elif name not in managers and "" not in managers:
            return None
        return self._node(name, managers, excluded)

    def _node(self, name: str, managers: dict[str, NodeManager], excluded: Exclusions) -> Node:
        manager = managers.get(name) or managers.get("") or NodeManager(name, "FORGOTTEN")
        entry, known = excluded.ours.get(name), self.inventory.nodes.get(name)
        if manager.problem:
            return last_known(name, known, manager.problem)
        marks = entry.marks if entry else Marks()
        listed = bool({name.lower(), name.lower().partition(".")[0]} & excluded.theirs)
        # An entry of somebody else's may also be an address, which shows only in the state.
        cordoned = listed or manager.state.startswith("DECOMMISSION")
        labels, whole, busy = _labels(manager), gpus(manager.gpus), entry.problem if entry else ""
        if hold := marks.hold:
            # The file alone does nothing until the ResourceManager has read it.
            cordoned = bool(entry and entry.excludes) and manager.state not in _TAKES_WORK
            whole = hold.gpus
            # YARN forgets much of a node that has left, which must not take it out of its pool.
            labels = {k: v for k, v in hold.restore.items() if v and k.startswith("yarn/")}
            if listed and not hold.foreign_cordon:
                busy = (
                    f"Somebody else has put the host into {self._settings.exclude_file} too, and "
                    "may be working on it."
                )
            by_address = hold.foreign_cordon and "listed" not in hold.restore
            hold = replace(hold, foreign_cordon=listed or by_address)
        elif known and manager.state not in ALIVE and not whole.resources:
            whole = known.whole_gpus
        node = Node(
            name=name,
            uid=name,
            labels=labels,
            ready=not self._boots.trouble(name) if hold else manager.state == "RUNNING",
            cordoned=cordoned,
            busy=busy,
            unreadable=bool(entry and entry.problem),
            shared_marks={"state": manager.state, **({"listed": "true"} if listed else {})},
            machine=Machine(address=name),
            usable_gpus=whole.resources,
            whole_gpus=whole,
            hold=hold,
            reboot_intent=marks.reboot,
            released_at=excluded.released_at.get(name, 0),
        )
        return replace(node, boot_id=self._boots.id_of(node))

    async def _first_hold(self, node: Node, hold: Hold) -> Hold:
        kept: dict[str, str | None] = {k: v for k, v in node.labels.items() if k[:5] == "yarn/"}
        if "listed" in node.shared_marks:
            kept["listed"] = "true"
        boot_id = await self._boots.before_hold(node.name)
        theirs = node.hold.foreign_cordon if node.hold else node.cordoned
        return replace(hold, boot_id=boot_id, foreign_cordon=theirs, restore=kept)

    async def _apply_hold(self, node: Node, hold: Hold) -> None:
        if not (node.cordoned or "listed" in node.shared_marks):
            hold = replace(hold, foreign_cordon=False)
        # Before the write: with our line in the file, another's plain refresh would end the jobs.
        await self._spare_others(node.name)
        await self._file.put(node.name, Entry(Marks(hold, node.reboot_intent)))
        await self._refresh()
        # The ResourceManager acts on the file a moment after it has answered.
        await self._reaches(node.name, lambda state: state not in _TAKES_WORK)

    async def _store(self, node: Node, marks: Marks) -> None:
        if node.shared_marks["state"] != "DECOMMISSIONED":
            # A lost node shows no sign of whether YARN has read our line, and must not return.
            await self._refresh()
        await self._file.put(node.name, Entry(marks))

    async def _undo_hold(self, node: Node, hold: Hold, left: Marks) -> None:
        if not hold.foreign_cordon:
            await self._file.put(node.name, Entry(Marks(hold, node.reboot_intent), excludes=False))
            if node.shared_marks["state"] != "RUNNING":
                await self._recommission(node.name)
        await self._file.put(node.name, Entry(left, excludes=False))

    async def _refresh_once(self) -> None:
        await self._spare_others()
        await self.shell.ask(*_REFRESH)

    async def _spare_others(self, besides: str = "") -> None:
        """A refresh applies the whole file, so it must wait while others' entries are unapplied."""
        excluded = await self._exclusions()
        if not (listed := set(excluded.theirs)):
            return
        if addresses := sorted(filter(_ADDRESS.fullmatch, listed)):
            names = await self.shell.run("getent", "hosts", *addresses)
            listed.update(names.answer.lower().split())
        others = (m for m in (await self._managers()).values() if m.host not in excluded.ours)
        working = {m.host for m in others if m.state in _TAKES_WORK and m.host.lower() in listed}
        if hosts := sorted(working - {besides}):
            raise ServiceError(
                f"A refresh would decommission {listing(hosts)}, which somebody else has put into "
                f"{self._settings.exclude_file}. Remove the entry, or apply it with "
                f"`{' '.join(_REFRESH)}`."
            )

    async def _recommission(self, name: str) -> None:
        await self._refresh()
        # It may fail only because the NodeManager runs already. The state decides.
        ended = await self._on_host.run(name, self._settings.start_command, self._settings.timeout)
        if not await self._reaches(name, lambda state: state == "RUNNING"):
            why = f" ({ended})" if ended.status else ""
            raise ServiceError(f"The NodeManager of {name} is not RUNNING yet{why}.")

    async def _reaches(self, name: str, wanted: Callable[[str], bool]) -> bool:
        deadline = time.monotonic() + self._settings.timeout / 4
        while True:
            manager = (await self._managers()).get(name)
            if (reached := wanted(manager.state if manager else "")) or time.monotonic() > deadline:
                return reached
            await asyncio.sleep(_ASK_EVERY)

    async def _jobs(self, name: str) -> list[Pod]:
        managers = await self._managers()
        manager = managers.get(name) or managers.get("")
        if manager and manager.problem:
            raise ServiceError(manager.problem)
        if not manager or manager.state not in ALIVE:
            return []
        containers: list[Pod] = []
        if manager.containers:
            containers = await self._rest.containers(manager)
        # YARN also waits for applications that still need what their containers left here.
        if not containers and (manager.containers or manager.state == "DECOMMISSIONING"):
            return [Pod(name, _REMAINING_WORK, uid_on(name, _REMAINING_WORK), immovable=True)]
        return containers

    async def evict(self, pod: Pod) -> str:
        if pod.name == _REMAINING_WORK:
            return f"YARN waits for the applications that have work or data on {node_of(pod)}"
        return await super().evict(pod)

    async def _requeue(self, job: Pod) -> str:
        return f"YARN cannot move a container, so {job.owner} is left to finish it"

    async def _kill(self, job: Pod) -> str:
        settings = self._settings
        if job.name == _REMAINING_WORK:
            ended = await self._on_host.run(node_of(job), settings.stop_command, settings.timeout)
        else:
            ended = await self.shell.run(
                "yarn", "container", "-signal", job.name, "FORCEFUL_SHUTDOWN"
            )
        return ended.said if ended.status else ""

    async def _failed_check(self, node: Node) -> FailedCheck | None:
        return None

    async def _setup_problems(self) -> list[str]:
        await self._managers()
        await self.shell.ask("yarn", "version")
        return await self._file.check()


def _labels(manager: NodeManager) -> dict[str, str]:
    labels = {f"yarn/label.{label}": "true" for label in manager.labels}
    rack = manager.rack.strip("/").replace("/", ".")
    # Every node is in the default rack until somebody describes the real ones.
    return labels if rack in ("", "default-rack") else {**labels, "yarn/rack": rack}
