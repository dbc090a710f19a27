"""A real qmaster and execd. They bind every address, so they get a network of their own."""

import getpass
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from nodeward.adapters.power.program import run_program
from nodeward.programs.process import Process
from tests.adapters.power.rigs import lacking, program
from tests.rig import until

# The second host has no execd, so it is never heard from.
HOST, DEAD = "gpu-host-with-a-name-that-tables-cut-short", "dead"
QUEUES = ("gpu.q", "short.q")
_SHARE, _TOOLS = Path("/usr/share/gridengine"), Path("/usr/lib/gridengine")
_NAMESPACES = ("--net", "--uts", "--mount")


def _set(text, **values):
    for key, value in values.items():
        text = re.sub(rf"^{key}\s.*", f"{key} {value}", text, flags=re.MULTILINE)
    return text


class GridEngine:
    def __init__(self, folder):
        for name, package in (("sge_qmaster", "master"), ("sge_execd", "exec"), ("qmod", "client")):
            program(name, f"gridengine-{package}")
        program("ip", "iproute2")
        tried = subprocess.run(["unshare", *_NAMESPACES, "true"], capture_output=True, check=False)
        if tried.returncode:
            lacking(f"Grid Engine needs a network namespace: {tried.stderr.decode().strip()}")
        self.folder, self.prefix, self.processes = folder, [], []
        self.environment = {
            "SGE_ROOT": str(folder / "root"),
            "SGE_CELL": "default",
            "SGE_QMASTER_PORT": "6444",
            "SGE_EXECD_PORT": "6445",
        }
        self._bare = {"PATH": f"{os.defpath}:/usr/sbin", "SGE_ND": "1", **self.environment}

    async def run(self, *argv, check=True):
        argv = [*self.prefix, *map(str, argv)]
        ended = await run_program(argv, self.folder, 30, self._bare, asks=True)
        assert not (check and ended.status), ended
        return ended.answer

    async def start(self):
        await self._lay_out()
        script = (
            f"set -e; ip link set lo up; hostname {HOST}; mount --bind hosts /etc/hosts; "
            "echo $$ > pid; exec sge_qmaster"
        )
        self._spawn("qmaster", "unshare", *_NAMESPACES, "sh", "-c", script)
        pid = self.folder / "pid"
        target = await until(lambda: pid.exists() and pid.read_text().strip())
        self.prefix = ["nsenter", f"--target={target}", *_NAMESPACES]
        await until(lambda: self.run("qconf", "-sm", check=False))
        await self.run("qconf", "-as", HOST)
        await self._edit("-ssconf", "-Msconf", schedule_interval="0:0:1", flush_submit_sec=1)
        await self._edit(
            "-sc",
            "-Mc",
            "gpu gpu INT <= YES YES 0 0\nrack rack RESTRING == YES NO NONE 0\n"
            "nodeward nodeward RESTRING == NO NO NONE 0\n"
            "nodeward_keep_cordoned nodeward_keep_cordoned BOOL == NO NO FALSE 0\n",
        )
        await self._edit("", "-Ap", _PARALLEL)
        plain = {"shell": "/bin/sh", "load_thresholds": "NONE", "pe_list": "smp", "slots": 4}
        for queue in QUEUES:
            await self._edit(
                "-sq", "-Aq", qname=queue, hostlist=f"{HOST} {DEAD}", rerun="TRUE", **plain
            )
        await self.reset()
        self._spawn("execd", *self.prefix, "sge_execd")

        async def is_heard():
            return "u" not in "".join((await self.states()).values())

        await until(is_heard)

    async def reset(self):
        await self.run("qdel", "-f", "-u", "*", check=False)
        await self.run("qmod", "-e", "*")
        for host in (HOST, DEAD):
            await self.run("qconf", "-rattr", "exechost", "complex_values", "gpu=2,rack=r1", host)

    def stop(self):
        with suppress(FileNotFoundError):
            (self.folder / "hosts").unlink()
        for process in self.processes:
            process.kill()

    async def states(self, host=HOST):
        listed = await self.run("qhost", "-q", "-h", host)
        return dict(re.findall(r"^ +(\S+\.q) +\S+ +\S+ *(\S*)", listed, re.MULTILINE))

    async def submit(self, *options, first=""):
        """A job that ends when the rig does."""
        script = self.folder / "job"
        script.write_text(
            f"{first}\n"
            f"while [ -e {self.folder}/hosts ] && kill -0 {os.getpid()}; do sleep 1; done\n"
        )
        quiet = ("-terse", "-j", "y", "-o", "/dev/null", "-wd", self.folder, "-q", "gpu.q")
        return (await self.run("qsub", *quiet, "-l", "gpu=1", *options, script)).strip()

    async def running(self):
        listed = await self.run("qstat", "-s", "r", "-u", "*")
        return re.findall(r"^ *(\d+) ", listed, re.MULTILINE)

    def _spawn(self, name, *argv):
        self.processes.append(Process(name, argv, self.folder, self._bare))
        self.processes[-1].start()

    async def _edit(self, show, load, more="", **values):
        text = await self.run("qconf", show) if show else ""
        (self.folder / "edited").write_text(_set(text, **values) + more)
        await self.run("qconf", load, self.folder / "edited")

    async def _lay_out(self):
        folder, common = self.folder, self.folder / "root/default/common"
        for path in (common, *(folder / name for name in ("spooldb", "qmaster", "execd"))):
            path.mkdir(parents=True)
        for name in ("bin", "lib", "util", "utilbin"):
            (folder / "root" / name).symlink_to(f"/var/lib/gridengine/{name}")
        bootstrap, settings = (
            (_SHARE / f"default-{name}").read_text().replace("/var/spool/gridengine", str(folder))
            for name in ("bootstrap", "configuration")
        )
        (common / "bootstrap").write_text(_set(bootstrap, admin_user="none"))
        (common / "act_qmaster").write_text(HOST)
        (folder / "hosts").write_text(f"127.0.0.1 {HOST} localhost\n127.0.0.2 {DEAD}\n")
        (folder / "global").write_text(
            _set(settings, min_uid=0, min_gid=0, mailer="/bin/true", load_report_time="0:0:1")
        )
        await self.run(_TOOLS / "spoolinit", "berkeleydb", "libspoolb", folder / "spooldb", "init")
        for kind, source in (
            ("configuration", folder / "global"),
            ("complexes", _SHARE / "util/resources/centry"),
            ("usersets", _SHARE / "util/resources/usersets"),
            ("managers", getpass.getuser()),
        ):
            await self.run(_TOOLS / "spooldefaults", kind, source)


_PARALLEL = """pe_name smp
slots 8
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""
