"""Alertmanager, which conda-forge lacks: from PATH, or unpacked from the distribution's package."""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from nodeward.errors import ServiceError
from nodeward.policies.wording import one_line
from nodeward.programs.conda import cache_folder, cache_lock

_PACKAGE = "prometheus-alertmanager"
# Debian's build reads its templates from this path, which only root could create. Our copy gets
# a relative path of the same length, as conda does when it moves a program.
_FIXED, _RELATIVE = b"/usr/share/prometheus/alertmanager", b"usr/share/prometheus/alertmanager/"


async def find_alertmanager(folder: Path, say: Callable[[str], None]) -> Path:
    """The program, ready to be run in `folder`. Raises ServiceError if it cannot be had."""
    if on_path := shutil.which("alertmanager") or shutil.which(_PACKAGE):
        return Path(on_path)
    unpacked = cache_folder() / _PACKAGE
    async with cache_lock():
        if not unpacked.exists():
            if not (shutil.which("apt-get") and shutil.which("dpkg")):
                raise ServiceError(
                    "alertmanager is not on PATH, and there is no apt-get to fetch it"
                )
            say(f"Fetching {_PACKAGE} with apt-get into {cache_folder()}")
            await asyncio.to_thread(_unpack, unpacked)
    (folder / "usr").symlink_to(unpacked / "usr")
    return unpacked / "usr/bin" / _PACKAGE


def _unpack(target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        work = Path(scratch)
        try:
            _run(work, "apt-get", "download", _PACKAGE)
        except ServiceError:
            # The system's package lists are missing or old. Private ones need no root.
            (work / "lists/partial").mkdir(parents=True)
            private = [f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
            _run(work, "apt-get", *private, "update", check=False)
            _run(work, "apt-get", *private, "download", _PACKAGE)
        _run(work, "dpkg", "-x", *(deb.name for deb in work.glob("*.deb")), "root")
        program = work / "root/usr/bin" / _PACKAGE
        program.write_bytes(program.read_bytes().replace(_FIXED, _RELATIVE))
        (work / "root").rename(target)


def _run(folder: Path, *argv: str, check: bool = True) -> None:
    try:
        done = subprocess.run(  # noqa: S603 - fixed arguments
            argv, cwd=folder, capture_output=True, text=True, timeout=120, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise ServiceError(f"{argv[0]} did not end within two minutes") from error
    if check and done.returncode:
        raise ServiceError(f"{argv[0]} failed: {one_line(done.stderr, 200)}")
