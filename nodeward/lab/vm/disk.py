"""Builds the virtual machine's disk from this machine's Debian sources, and caches it."""

import asyncio
import hashlib
import os
import platform
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.programs.conda import PACKAGES, cache_folder, find_programs

GUEST = Path(__file__).with_name("guest")
# Only the guest has this file, and nothing is run over SSH without it.
MARKER = "/etc/nodeward-lab-guest"

_NEEDED = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "socat": "socat",
    "ssh": "openssh-client",
}
_PACKAGES = (
    "linux-image-cloud-amd64,systemd,systemd-sysv,dbus,kmod,iproute2,iptables,procps,"
    "containerd,runc,containernetworking-plugins,busybox-static,openssh-server,sudo,"
    "python3-grpcio,prometheus-node-exporter,e2fsprogs"
)
_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"


async def run(*argv: object, given: bytes = b"", folder: Path | None = None) -> str:
    """Runs a program to its end, and returns what it printed."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), cwd=folder, env={**os.environ, "PATH": _PATH}, process_group=0, **pipes
    )
    try:
        output, complaint = await process.communicate(given)
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGTERM)
            await process.wait()
    if process.returncode:
        said = one_line((output + complaint).decode(errors="replace")[-1000:], 1000)
        raise ServiceError(f"{argv[0]} ended with status {process.returncode}: {said}")
    return output.decode(errors="replace")


async def bootstrap(packages: str, target: object, *options: str, folder: Path) -> None:
    """Installs the release of Debian that this machine runs, from the same source."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    wanted = ("Origin: Debian", f"Codename: {release}", "Component: main")
    sources = (await run("apt-get", "indextargets", "--format=$(REPO_URI)", *wanted)).split()
    if not sources:
        raise ServiceError("apt knows no source of Debian's packages. Run `apt-get update`.")
    options = ("--variant=apt", "--skip=chroot/mount", f"--include={packages}", *options)
    source = f"deb {sources[0]} {release} main"
    # The guest makes an initrd of its own.
    await run(
        "nice", "env", "INITRD=No", "mmdebstrap", *options, release, target, source, folder=folder
    )


async def cached_disk(say: Callable[[str], None]) -> Path:
    """A folder with `disk`, `kernel`, `initrd`, and root's `key` and `known_hosts` for SSH."""
    if lacking := [p for name, p in _NEEDED.items() if not shutil.which(name, path=_PATH)]:
        raise ServiceError(
            "The virtual machine needs Debian on x86-64, with more packages: "
            f"apt-get install --no-install-recommends {' '.join(lacking)}"
        )
    recipe = _PACKAGES + PACKAGES["kubelet"] + (GUEST / "install.sh").read_text()
    cached = cache_folder() / f"vm-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not cached.exists():
        kubelet = (await find_programs(["kubelet"], say, pinned=True))["kubelet"]
        say(f"Building the virtual machine's disk in {cached}, which takes some minutes")
        with tempfile.TemporaryDirectory(dir=cache_folder()) as work:
            await _build(Path(work), kubelet)
            os.rename(work, cached)  # noqa: PTH104 - so a build that is cut short leaves nothing
    return cached


async def _build(folder: Path, kubelet: Path) -> None:
    hooks = (
        f"upload {shlex.quote(str(kubelet))} /usr/bin/kubelet",
        f"upload {shlex.quote(str(GUEST / 'install.sh'))} /install.sh",
        f'touch "$1{MARKER}" && chmod +x "$1/usr/bin/kubelet" && chroot "$1" sh /install.sh',
        'rm "$1"/var/cache/apt/archives/*.deb',
        # mke2fs fills the disk from the folder, so nothing is ever mounted.
        'mke2fs -q -t ext4 -d "$1" "$1.raw" 8G && qemu-img convert -O qcow2 "$1.raw" "$1/disk"',
        'rm "$1.raw" && cp -L "$1/vmlinuz" "$1/kernel"',
        "copy-out /disk /kernel /initrd /root/key /root/known_hosts .",
    )
    options = (f"--customize-hook={hook}" for hook in hooks)
    await bootstrap(_PACKAGES, os.devnull, *options, folder=folder)
