"""A real slurmctld with a real slurmd for each simulated machine, all on loopback.

Its RebootProgram only leaves a file. The lab then restarts that slurmd as if it had booted.
"""

import asyncio
import os
import pwd
import shutil
import signal
import socket
import struct
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from nodeward.adapters.power.program import run_program
from nodeward.errors import ServiceError
from nodeward.lab.machines import Machine
from nodeward.programs.process import Process, free_port

PACKAGES = "slurmctld slurmd slurm-client munge"
_PROGRAMS = ("slurmctld", "slurmd", "scontrol", "sbatch", "munged", "mungekey")
_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
# Slurm wants a device for each GPU, and never opens it.
_DEVICES = ("/dev/null", "/dev/zero")
GPUS = len(_DEVICES)


def missing_programs() -> list[str]:
    return [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]


class SlurmLab:
    def __init__(self, folder: Path, machines: Sequence[Machine]) -> None:
        self.folder, self.machines = folder, {machine.name: machine for machine in machines}
        # Reboots of a node that had jobs or was not drained, according to Slurm.
        self.harm: list[str] = []
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        own = {"PATH": _PATH, **self.environment}
        munged = [f"--{key}={folder}/munge.{key}" for key in ("socket", "key-file", "pid-file")]
        munged += [f"--seed-file={folder}/munge.seed", "--foreground", "--force"]
        self._munged = Process("munged", ["munged", *munged], folder, own)
        self.controller = Process("slurmctld", ["slurmctld", "-D"], folder, own)
        self._daemons: dict[str, Process] = {}

    @property
    def settings(self) -> dict[str, Any]:
        """A cluster's `slurm` section."""
        return {"environment": self.environment, "pollEvery": "300ms"}

    async def run(self, *argv: str) -> str:
        # The user's own Slurm settings must not reach these commands.
        bare = ["env", "-i", f"PATH={_PATH}", *map("=".join, self.environment.items())]
        ended = await run_program([*bare, *argv], self.folder, 30, asks=True)
        if ended.status:
            raise ServiceError(f"{argv[0]}: {ended.said}")
        return ended.answer.strip()

    async def submit(self, *options: str) -> str:
        """A job that sleeps on one GPU, and ends when the lab does."""
        wait = 'exec tail --pid="$(cat munge.pid-file)" -f /dev/null'
        script = f"--wrap=touch started.$SLURM_JOB_ID; {wait}"
        quiet = ("--parsable", "--output=/dev/null", "--gres=gpu:1")
        return await self.run("sbatch", *quiet, *options, script)

    async def jobs_on(self, name: str) -> list[str]:
        return (await self.run("squeue", "-h", "-w", name, "-t", "R,S,CF,CG", "-o", "%i")).split()

    async def state(self, name: str) -> str:
        return await self.run("sinfo", "-h", "-N", "-n", name, "-O", "StateComplete:80")

    async def is_closed(self, name: str) -> bool:
        return bool({"drain", "down"} & set((await self.state(name)).split("+")))

    async def inject(self, machine: Machine, fault: str, *, incurable: bool = False) -> None:
        """Slurm is told nothing: it reads a machine's GPUs only when its slurmd starts."""
        machine.break_gpu(fault, incurable=incurable)

    async def boot(self, machine: Machine) -> None:
        await self._daemons[machine.name].stop()
        machine.boot()
        self._start_daemon(machine, "-b")

    async def reboot(self, machine: Machine, *, cold: bool = False) -> None:
        (machine.power_cycles if cold else machine.reboots).append(time.time())
        if not await self.is_closed(machine.name):
            self.harm.append(f"{machine.name} was rebooted while it took jobs")
        if jobs := await self.jobs_on(machine.name):
            self.harm.append(f"{machine.name} was rebooted under {', '.join(jobs)}")
        machine.up = False
        await self._daemons[machine.name].stop()
        # Slurm counts whole seconds, and ignores a boot in the same second as the request.
        await asyncio.sleep(max(1.1, machine.down_for))
        await self.boot(machine)

    async def start(self) -> None:
        self._write_files()
        await self.run("mungekey", "--create", f"--keyfile={self.folder}/munge.key-file")
        self._munged.start()
        await self._munged.until_ready(lambda: asyncio.to_thread(self._munge_socket.exists))
        self.controller.start()
        for machine in self.machines.values():
            self._start_daemon(machine)
        await self.controller.until_ready(self._is_idle, within=30)

    async def obey_reboots(self) -> None:
        async with asyncio.TaskGroup() as reboots:
            while True:
                for name, machine in self.machines.items():
                    if (request := self.folder / f"reboot.{name}").exists():
                        request.unlink()
                        reboots.create_task(self.reboot(machine))
                await asyncio.sleep(0.1)

    async def stop(self) -> None:
        for process in (*self._daemons.values(), self.controller):
            process.kill()
        # Each job has a slurmstepd, in a session of its own, which would try to report for ever.
        for step in self.folder.glob("*/*_*.4294967291"):
            _end_peer(step)
        self._munged.kill()

    @property
    def _munge_socket(self) -> Path:
        return self.folder / "munge.socket"

    async def _is_idle(self) -> bool:
        return set((await self.run("sinfo", "-h", "-N", "-o", "%T")).split()) == {"idle"}

    def _start_daemon(self, machine: Machine, *options: str) -> None:
        own = {"PATH": _PATH, "LAB_NODE": machine.name, **self.environment}
        (self.folder / "gres.conf").write_text(
            "".join(
                f"NodeName={m.name} Name=gpu File={self.folder}/gpu{gpu}\n"
                for m in self.machines.values()
                for gpu in range(m.gpus - ("GPUDeviceLost" in m.incurable))
            )
        )
        argv = ["slurmd", "-D", "-N", machine.name, *options]
        self._daemons[machine.name] = Process(f"slurmd-{machine.name}", argv, self.folder, own)
        self._daemons[machine.name].start()

    def _write_files(self) -> None:
        folder, user = self.folder, pwd.getpwuid(os.geteuid()).pw_name
        (folder / "state").mkdir()
        for number, device in enumerate(_DEVICES):
            (folder / f"gpu{number}").symlink_to(device)
        (folder / "reboot").write_text(f'#!/bin/sh\ntouch "{folder}/reboot.$LAB_NODE"\n')
        (folder / "reboot").chmod(0o755)
        lines = [
            "ClusterName=lab",
            f"SlurmctldHost={socket.gethostname().partition('.')[0]}(127.0.0.1)",
            f"SlurmctldPort={free_port()}",
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
            *(f"SlurmUser={user}", f"SlurmdUser={user}", f"AuthInfo=socket={self._munge_socket}"),
            *(f"StateSaveLocation={folder}/state", f"SlurmdSpoolDir={folder}/%n"),
            *(f"SlurmctldPidFile={folder}/slurmctld.pid", f"SlurmdPidFile={folder}/%n.pid"),
            *("ProctrackType=proctrack/pgid", "TaskPlugin=task/none", "MailProg=/bin/true"),
            *("SelectType=select/cons_tres", "SelectTypeParameters=CR_CPU", "GresTypes=gpu"),
            "SchedulerParameters=sched_interval=1,batch_sched_delay=0",
            "SlurmdParameters=config_overrides",
            *("KillWait=1", "MessageTimeout=4", f"RebootProgram={folder}/reboot"),
            # The setting that returns a node to service soonest.
            "ReturnToService=2",
            *(
                f"NodeName={m.name} NodeHostname={m.name} NodeAddr=127.0.0.1 Port={free_port()} "
                f"CPUs={GPUS} Gres=gpu:{m.gpus} Features=h100,rack:r1"
                for m in self.machines.values()
            ),
            "PartitionName=gpu Nodes=ALL Default=YES",
        ]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")


def _end_peer(path: Path) -> None:
    """End the process that listens on this socket of the lab's."""
    with socket.socket(socket.AF_UNIX) as link, suppress(OSError):
        link.connect(str(path))
        peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        if pid := struct.unpack("3i", peer)[0]:
            os.kill(pid, signal.SIGKILL)


@asynccontextmanager
async def slurm_lab(machines: Sequence[Machine]) -> AsyncIterator[SlurmLab]:
    if missing := missing_programs():
        raise ServiceError(f"{missing[0]} is not installed. On Debian: apt install {PACKAGES}")
    # A folder of its own, because the path of a socket must be short.
    with tempfile.TemporaryDirectory(prefix="nodeward-slurm-", ignore_cleanup_errors=True) as name:
        lab = SlurmLab(Path(name), machines)
        rebooting = asyncio.create_task(lab.obey_reboots())
        try:
            await lab.start()
            yield lab
        finally:
            rebooting.cancel()
            await lab.stop()
