"""Drain, requeue and resume on Slurm.

A node's Reason says whose drain it is, and its Extra holds the marks.
"""

import time
from dataclasses import replace
from pathlib import Path

from nodeward.adapters.schedulers.batch.jobs import node_of, unlisted_work
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.scheduler import BatchScheduler
from nodeward.adapters.schedulers.batch.shell import Shell
from nodeward.adapters.schedulers.slurm.jobs import FORMAT, REQUEUEABLE, read_jobs
from nodeward.adapters.schedulers.slurm.nodes import OURS, boot_at, read_nodes, state_of
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import Slurm
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import Hold, Node
from nodeward.policies.drain.pods import Pod

_HAS_JOBS = {"ALLOCATED", "MIXED", "COMPLETING"}
# An operator's own settings for squeue would hide jobs.
_FILTERS = ("ACCOUNT", "LICENSES", "NAMES", "PARTITION", "QOS", "STATES", "USERS")
_SQUEUE = ("env", *(f"--unset=SQUEUE_{name}" for name in _FILTERS), "squeue", "--all", "--noheader")


class SlurmScheduler(BatchScheduler):
    def __init__(self, settings: Slurm, folder: Path, locks: Locks) -> None:
        shell = Shell(settings, folder, {"SLURM_TIME_FORMAT": "%s"})
        super().__init__(settings, shell, folder, locks)

    async def update(self, node: Node, **fields: str) -> None:
        assignments = map("=".join, fields.items())
        await self.shell.ask("scontrol", "update", f"NodeName={node.name}", *assignments)

    async def _list(self) -> list[Node]:
        text = await self.shell.ask("scontrol", "--all", "show", "node")
        # An empty list would close every incident.
        if not (nodes := read_nodes(text, self.inventory.nodes)):
            raise ServiceError("scontrol lists no node")
        return nodes

    async def _fetch(self, name: str) -> Node | None:
        ended = await self.shell.run("scontrol", "--all", "show", "node", name)
        if f"Node {name} not found" in ended.said and ended.status:
            return None
        found = [n for n in read_nodes(ended.answer, self.inventory.nodes) if n.name == name]
        if ended.status or not found:
            raise ServiceError(str(ended))
        return found[0]

    async def _first_hold(self, node: Node, hold: Hold) -> Hold:
        # With no boot time known, any boot time up to now counts as the current boot.
        return replace(hold, boot_id=hold.boot_id or boot_at(time.time()))

    async def _apply_hold(self, node: Node, hold: Hold) -> None:
        reason, extra = node.shared_marks["Reason"], node.shared_marks["Extra"]
        theirs = node.cordoned and not reason.startswith(OURS)
        restore = {"Extra": hold.restore.get("Extra") if extra.startswith(OURS) else extra}
        if theirs:
            restore["Reason"] = hold.restore.get("Reason", reason) if node.hold else reason
        marks = Marks(replace(hold, foreign_cordon=theirs, restore=restore), node.reboot_intent)
        fields = {"State": "DRAIN", "Reason": f"{OURS} {', '.join(hold.faults)}"}
        if theirs:
            # DOWN alone would not do: ReturnToService may lift it when the node comes back.
            fields = {} if "DRAIN" in state_of(node) else {**fields, "Reason": reason or "down"}
        await self.update(node, **fields, Extra=f"{OURS}{marks}")

    async def _store(self, node: Node, marks: Marks) -> None:
        await self.update(node, Extra=f"{OURS}{marks}")

    async def _undo_hold(self, node: Node, hold: Hold) -> None:
        # Not in one update: Slurm would erase the marks even if it refused to resume the node.
        if node.cordoned and not node.stays_cordoned:
            await self.update(node, State="RESUME")
        elif node.cordoned and not hold.foreign_cordon:
            await self.update(node, State="DRAIN", Reason="Kept out by nodeward.dev/keep-cordoned")
        await self.update(node, Extra=hold.restore.get("Extra") or "")

    async def _jobs(self, name: str) -> list[Pod]:
        listed = await self.shell.run(*_SQUEUE, f"--nodelist={name}", f"--Format={FORMAT}")
        if listed.status:
            raise ServiceError(str(replace(listed, program="squeue")))
        if jobs := read_jobs(listed.answer, name):
            return jobs
        node = await self.read(name)
        return [unlisted_work(name)] if node and state_of(node) & _HAS_JOBS else []

    async def _requeue(self, job: Pod) -> str:
        if job.labels[REQUEUEABLE] != "true":
            return "it is interactive, or was submitted with --no-requeue"
        # Without "Incomplete", a job that has just finished would be run again.
        return (await self.shell.run("scontrol", "requeue", "Incomplete", job.name)).said

    async def _kill(self, job: Pod) -> str:
        ended = await self.shell.run("scancel", f"--nodelist={node_of(job)}", job.name)
        # It ends with status 0 after some refusals, and is silent only if all went well.
        return ended.said if ended.status or ended.output else ""

    def _failed_check(self, node: Node) -> FailedCheck | None:
        if "INVALID_REG" in state_of(node):
            return FailedCheck(
                "slurmd reports fewer GPUs, CPUs or memory than slurm.conf gives the node"
            )
        return None

    async def _setup_problems(self) -> list[str]:
        await self._list()
        # Slurm looks at the user before it looks for the node.
        ended = await self.shell.run("scontrol", "update", "NodeName=nodeward.invalid", "Extra=")
        if "Invalid node name" in ended.said:
            return []
        return [f"Slurm does not let this account change nodes ({ended.said})"]
