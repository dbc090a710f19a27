"""Programs that conda-forge lacks: from PATH, or unpacked from the distribution's packages."""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.programs.conda import cache_folder, cache_lock

_ALERTMANAGER = "prometheus-alertmanager"
# Debian's build reads its templates from this path, which only root could create. Our copy gets
# a relative path of the same length, as conda does when it moves a program.
_FIXED, _RELATIVE = b"/usr/share/prometheus/alertmanager", b"usr/share/prometheus/alertmanager/"


async def find_alertmanager(folder: Path, say: Callable[[str], None]) -> Path:
    """The program, ready to be run in `folder`. Raises ServiceError if it cannot be had."""
    if on_path := shutil.which("alertmanager") or shutil.which(_ALERTMANAGER):
        return Path(on_path)
    unpacked = await _fetch("alertmanager", [_ALERTMANAGER], say, _relocate_templates)
    (folder / "usr").symlink_to(unpacked / "usr")
    return unpacked / "usr/bin" / _ALERTMANAGER


async def find_promtool(say: Callable[[str], None]) -> Path:
    """Raises ServiceError if it cannot be had."""
    if on_path := shutil.which("promtool"):
        return Path(on_path)
    # Newer releases give it a package of its own.
    return await _fetch("promtool", ["promtool", "prometheus"], say) / "usr/bin/promtool"


async def _fetch(
    program: str,
    packages: Sequence[str],
    say: Callable[[str], None],
    adjust: Callable[[Path], None] | None = None,
) -> Path:
    """The folder that holds the first of these packages that the distribution has."""
    unpacked = cache_folder() / packages[0]
    async with cache_lock():
        if not unpacked.exists():
            if not (shutil.which("apt-get") and shutil.which("dpkg")):
                raise ServiceError(f"{program} is not on PATH, and there is no apt-get to fetch it")
            say(f"Fetching {packages[0]} with apt-get into {cache_folder()}")
            await asyncio.to_thread(_unpack, packages, unpacked, adjust)
    return unpacked


def _relocate_templates(root: Path) -> None:
    program = root / "usr/bin" / _ALERTMANAGER
    program.write_bytes(program.read_bytes().replace(_FIXED, _RELATIVE))


def _unpack(packages: Sequence[str], target: Path, adjust: Callable[[Path], None] | None) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        work = Path(scratch)
        try:
            _download(work, packages)
        except ServiceError:
            # The system's package lists are missing or old. Private ones need no root.
            (work / "lists/partial").mkdir(parents=True)
            private = [f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
            _run(work, "apt-get", *private, "update", check=False)
            _download(work, packages, *private)
        _run(work, "dpkg", "-x", *(deb.name for deb in work.glob("*.deb")), "root")
        if adjust:
            adjust(work / "root")
        (work / "root").rename(target)


def _download(folder: Path, packages: Sequence[str], *options: str) -> None:
    for package in packages:
        _run(folder, "apt-get", *options, "download", package, check=package == packages[-1])
        if any(folder.glob("*.deb")):
            return


def _run(folder: Path, *argv: str, check: bool = True) -> None:
    try:
        done = subprocess.run(  # noqa: S603 - fixed arguments
            argv, cwd=folder, capture_output=True, text=True, timeout=120, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise ServiceError(f"{argv[0]} did not end within two minutes") from error
    if check and done.returncode:
        raise ServiceError(f"{argv[0]} failed: {one_line(done.stderr, 200)}")
