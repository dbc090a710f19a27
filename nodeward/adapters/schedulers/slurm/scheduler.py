"""Drain, requeue and resume on Slurm.

A node's Reason says whose drain it is, and its Comment and Extra hold the marks.
"""

import re
import time
from dataclasses import replace
from pathlib import Path

from nodeward.adapters.schedulers.batch.jobs import node_of, uid_on, unlisted_work
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.scheduler import BatchScheduler
from nodeward.adapters.schedulers.batch.shell import Shell
from nodeward.adapters.schedulers.slurm.jobs import FORMAT, REQUEUEABLE, plain_id, read_jobs
from nodeward.adapters.schedulers.slurm.marks import OURS, with_marks
from nodeward.adapters.schedulers.slurm.nodes import (
    GIVEN_REASON,
    STARTED,
    boot_at,
    read_nodes,
    state_of,
)
from nodeward.adapters.schedulers.slurm.reasons import is_from_slurm
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import Slurm
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import Hold, Node
from nodeward.policies.drain.pods import Pod

_RUNS_JOBS = {"ALLOCATED", "MIXED"}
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

    async def setting(self, key: str) -> str:
        """From slurm.conf. Nothing if it is not set."""
        config = await self.shell.ask("scontrol", "show", "config")
        found = re.search(rf"^{key} *= (?!\(null\))(\S+)", config, re.MULTILINE)
        return found[1] if found else ""

    async def give_up_on_hung_jobs(self, node: Node) -> None:
        """Slurm reboots no node while a job is COMPLETING there, and DOWN ends that state."""
        state = state_of(node)
        if "COMPLETING" not in state or state & _RUNS_JOBS:
            return
        # DOWN would also kill a suspended job, which the node's state does not show.
        if all(job.terminating for job in await self._squeue(node.name)):
            await self.update(node, State="DOWN", Reason=node.shared_marks["Reason"])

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
        boot_id = hold.boot_id or boot_at(time.time())
        return replace(hold, boot_id=boot_id, restore={STARTED: node.shared_marks[STARTED]})

    async def _apply_hold(self, node: Node, hold: Hold) -> None:
        reason, given = node.shared_marks["Reason"], node.shared_marks[GIVEN_REASON]
        theirs = node.cordoned and not given.startswith(OURS)
        restore = {STARTED: hold.restore.get(STARTED)}
        if theirs:
            restore["Reason"] = hold.restore.get("Reason", given) if node.hold else given
        marks = Marks(replace(hold, foreign_cordon=theirs, restore=restore), node.reboot_intent)
        fields = {"State": "DRAIN", "Reason": f"{OURS} {', '.join(hold.faults)}"}
        if node.cordoned and not reason.startswith(OURS):
            # DOWN alone would not do: ReturnToService may lift it when the node comes back.
            fields = {} if "DRAIN" in state_of(node) else {**fields, "Reason": reason or "down"}
        await self.update(node, **fields, **_fields_for(node, marks))

    async def _store(self, node: Node, marks: Marks) -> None:
        await self.update(node, **_fields_for(node, marks))

    async def _undo_hold(self, node: Node, hold: Hold, left: Marks) -> None:
        reason, given = node.shared_marks["Reason"], node.shared_marks[GIVEN_REASON]
        # Not in one update: Slurm would erase the marks even if it refused to resume the node.
        if node.cordoned and not node.stays_cordoned:
            await self.update(node, State="RESUME")
        elif node.cordoned and reason.startswith(OURS):
            await self.update(node, State="DRAIN", Reason="Kept out by nodeward.dev/keep-cordoned")
        elif hold.foreign_cordon and given and is_from_slurm(reason):
            await self.update(node, Reason=given)
        await self._store(node, left)

    async def _jobs(self, name: str) -> list[Pod]:
        jobs = await self._squeue(name)
        if not all(job.terminating for job in jobs):
            return [await self._whole(job) if job.gang else job for job in jobs]
        state = state_of(node) if (node := await self.read(name)) else set()
        if state & _RUNS_JOBS:
            return [*jobs, unlisted_work(name)]
        if "COMPLETING" in state and not jobs:
            return [Pod(name, "epilog", uid_on(name, "epilog"), terminating=True)]
        return jobs

    async def _squeue(self, node: str, which: str = "") -> list[Pod]:
        listed = await self.shell.run(*_SQUEUE, which or f"--nodelist={node}", f"--Format={FORMAT}")
        if listed.status:
            raise ServiceError(str(replace(listed, program="squeue")))
        return read_jobs(listed.answer, node)

    async def _whole(self, job: Pod) -> Pod:
        """A component of a heterogeneous job, with the size of all of them."""
        parts = await self._squeue(node_of(job), f"--jobs={job.gang}") or [job]
        gpus, nodes = sum(part.job_gpus for part in parts), sum(part.job_nodes for part in parts)
        return replace(job, job_gpus=gpus, job_nodes=nodes)

    async def _grace(self, job: Pod) -> float:
        seconds = await self.setting("KillWait")
        return float(seconds) if seconds.isdecimal() else 0.0

    async def _requeue(self, job: Pod) -> str:
        if job.labels[REQUEUEABLE] != "true":
            return "it is interactive, or was submitted with --no-requeue"
        # Without "Incomplete", a job that has just finished would be run again.
        return (await self.shell.run("scontrol", "requeue", "Incomplete", plain_id(job))).said

    async def _kill(self, job: Pod) -> str:
        # The first component of a heterogeneous job may be on other nodes.
        only_here = () if job.gang else (f"--nodelist={node_of(job)}",)
        # It ends with status 0 after some refusals, and says nothing of a job that it passes over.
        return str(await self.shell.run("scancel", *only_here, plain_id(job)))

    async def _failed_check(self, node: Node) -> FailedCheck | None:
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


def _fields_for(node: Node, marks: Marks) -> dict[str, str]:
    return with_marks(marks, node.shared_marks["Comment"], node.shared_marks["Extra"])
