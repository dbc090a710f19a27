"""Boots the virtual machine, joins it to the lab, and runs commands in it."""

import asyncio
import json
import os
import shlex
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.alert_rules.recordings import NOW
from nodeward.config.models import RebootPod
from nodeward.errors import ServiceError
from nodeward.lab.control_plane import KUBELET, REAL_NODE, SERVICE_IP
from nodeward.lab.lab import Lab, open_lab
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import loopback_client
from nodeward.lab.vm.disk import GUEST, MARKER, cached_disk, run
from nodeward.model.nodes import GPU
from nodeward.programs.process import Process, free_port

NAME = REAL_NODE
UUID = "1a2b3c4d-5e6f-4071-8293-a4b5c6d7e8f9"
# The only image that the machine has.
IMAGE = RebootPod().image
# Long enough for a boot under software emulation, on a busy machine.
PATIENCE = 600.0

_QEMU = ("qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio")
_KVM = ("-accel", "kvm", "-cpu", "host")
_EMULATION = ("-accel", "tcg,tb-size=512", "-cpu", "qemu64")
_KERNEL = (
    "console=ttyS0 quiet mitigations=off init_on_alloc=0 audit=0 apparmor=0 cryptomgr.notests "
    # At fixed addresses, QEMU translates each program once, and not at each of its runs.
    "nokaslr norandmaps tsc=reliable"
)


class VirtualMachine:
    name = NAME

    def __init__(self, lab: Lab, disk: Path, exporter_port: int, cpu: tuple[str, ...]) -> None:
        self.lab, self.disk, self.is_emulated = lab, disk, cpu == _EMULATION
        self.ssh_port, self._kubelet_port = free_port(), free_port()
        self._gpus = Machine(NAME)
        ports = {self.ssh_port: 22, self._kubelet_port: self._kubelet_port, exporter_port: 9100}
        network = [
            # The guest reaches the API server, and nothing else.
            "user,model=virtio-net-pci,restrict=on",
            f"guestfwd=tcp:{SERVICE_IP}:443-cmd:socat - TCP:127.0.0.1:{lab.kubernetes.port}",
            *(f"hostfwd=tcp:127.0.0.1:{outer}-:{inner}" for outer, inner in ports.items()),
        ]
        argv = [*_QEMU, *cpu, "-smp", "2", "-m", "3G", "-uuid", UUID, "-nic", ",".join(network)]
        argv += ["-kernel", f"{disk}/kernel", "-initrd", f"{disk}/initrd", "-append", _KERNEL]
        argv += ["-drive", "file=disk,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"]
        argv += ["-monitor", "unix:monitor,server,nowait"]
        self.qemu = Process("qemu", argv, lab.folder)

    async def sh(self, script: str, given: bytes = b"") -> str:
        """Runs a script as root in the guest, and nowhere else."""
        options = ["BatchMode=yes", "ConnectTimeout=30", "IdentitiesOnly=yes", "IdentityAgent=none"]
        options += ["StrictHostKeyChecking=yes", f'UserKnownHostsFile="{self.disk}/known_hosts"']
        # The default key exchange takes seconds under software emulation.
        options += ["KexAlgorithms=curve25519-sha256", "ServerAliveInterval=30"]
        ssh = ["ssh", "-F", "none", "-i", self.disk / "key", *(f"-o{o}" for o in options)]
        guarded = f"[ -e {MARKER} ] || exit 99\nset -e\n{script}"
        return await run(*ssh, "-p", self.ssh_port, "root@127.0.0.1", guarded, given=given)

    async def node(self) -> Json:
        return (await self.lab.kubernetes.api.call("GET", f"/api/v1/nodes/{NAME}")).require()

    async def boots(self) -> int:
        return len((await self.sh("journalctl --quiet --list-boots")).splitlines())

    async def break_gpu(self, fault: str) -> None:
        """GPU 0 shows the fault until the next boot."""
        readings = self._gpus.exporter.scrape(NAME, self._gpus.gpus, "", {fault: time.time()})
        script = "cd /run/gpus; cat > next; mv next dcgm.prom"
        script += "; touch lost" if fault == "GPUDeviceLost" else ""
        await self.sh(script, "".join(readings).encode())

    async def is_healthy(self) -> bool:
        """The node is Ready with every GPU, and Prometheus has seen them."""
        status = (await self.node())["status"]
        ready = {c["type"]: c["status"] for c in status.get("conditions", [])}.get("Ready")
        if ready != "True" or status["allocatable"].get(GPU) != str(self._gpus.gpus):
            return False
        async with loopback_client() as client:
            query = {"query": f'count({NOW}{{xid=""}}) >= {self._gpus.gpus}'}
            url = f"{self.lab.monitoring.prometheus_url}/api/v1/query"
            return bool((await client.get(url, params=query)).json()["data"]["result"])

    async def join(self) -> None:
        node = self._gpus.node()
        node["status"] = {"addresses": [{"type": "ExternalIP", "address": "127.0.0.1"}]}
        await self.lab.kubernetes.create("/api/v1/nodes", node)
        await self.qemu.until_ready(self.answers, PATIENCE)
        files = self._write_files()
        await run("tar", "-cf", files.with_suffix(".tar"), "-C", files, ".")
        script = f"mkdir /lab; tar -xoC /lab; IMAGE={shlex.quote(IMAGE)} sh /lab/join.sh"
        await self.sh(script, files.with_suffix(".tar").read_bytes())
        await self.qemu.until_ready(self.is_healthy, PATIENCE)

    async def answers(self) -> bool:
        with suppress(ServiceError):
            await self.sh("true")
            return True
        return False

    def _write_files(self) -> Path:
        folder, kubernetes = self.lab.folder / "guest", self.lab.kubernetes
        shutil.copytree(GUEST, folder)
        shutil.copy(kubernetes.certificate, folder / "ca.crt")
        kubeconfig = json.loads(kubernetes.kubeconfig(KUBELET).read_text())
        cluster = {"server": f"https://{SERVICE_IP}", "certificate-authority": "/lab/ca.crt"}
        kubeconfig["clusters"][0]["cluster"] = cluster
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "port": self._kubelet_port,
            "cgroupDriver": "systemd",
            # The lab's API server has no client certificate to show.
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            # An emulated processor has no time to spare for limits and bookkeeping.
            "cpuCFSQuota": not self.is_emulated,
            "localStorageCapacityIsolation": False,
            "makeIPTablesUtilChains": False,
            "runtimeRequestTimeout": "10m",
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        (folder / "kubelet.json").write_text(json.dumps(kubelet))
        (folder / "dcgm.prom").write_text("".join(self._gpus.metrics()))
        return folder


@asynccontextmanager
async def virtual_machine(
    folder: Path, say: Callable[[str], None]
) -> AsyncIterator[VirtualMachine]:
    """A lab whose one node is the virtual machine."""
    disk, exporter_port = await cached_disk(say), free_port()
    cpu = _KVM if await _kvm_works(disk / "kernel", folder) else _EMULATION
    await run("qemu-img", "create", "-fqcow2", "-Fqcow2", "-b", disk / "disk", folder / "disk")
    async with open_lab(folder, say, real_exporter=exporter_port) as lab:
        vm = VirtualMachine(lab, disk, exporter_port, cpu)
        say(f"Booting {NAME} with {'software emulation' if vm.is_emulated else 'KVM'}")
        try:
            vm.qemu.start()
            await vm.join()
            yield vm
        finally:
            vm.qemu.kill()


async def _kvm_works(kernel: Path, folder: Path) -> bool:
    """Some hosts have a /dev/kvm that runs no ordinary kernel, so one is started as a trial."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    options = ("-m", "512M", "-no-reboot", "-kernel", kernel, "-append", "console=ttyS0 panic=-1")
    trial, deadline = Process("kvm-trial", [*_QEMU, *_KVM, *options], folder), time.monotonic() + 5
    trial.start()
    try:
        while trial.running and time.monotonic() < deadline:  # noqa: ASYNC110 - no event to await
            await asyncio.sleep(0.1)
    finally:
        trial.kill()
    return b"Linux version" in trial.log.read_bytes()
