"""Finds programs on PATH, and fetches pinned builds of the others from conda-forge."""

import asyncio
import fcntl
import os
import platform
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

_KUBERNETES = "kubernetes-server==1.34.3"
PACKAGES = {
    "temporal": "temporalio-cli==1.7.0",
    "etcd": "etcd==3.4.16",
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "kube-scheduler": _KUBERNETES,
    "kubelet": "kubernetes-node==1.34.3",
    "prometheus": "prometheus==2.34.0",
    # The tests of the chart, the custom resources and the Compose file use these.
    "helm": "kubernetes-helm==4.2.0",
    "kubectl": "kubernetes-client==1.34.3",
    "docker-compose": "docker-compose==5.5.1",
}


def cache_folder() -> Path:
    return Path(os.environ.get("NODEWARD_CACHE") or user_cache_path("nodeward")).absolute()


@asynccontextmanager
async def _cache_lock() -> AsyncIterator[None]:
    """Stops two processes from installing into the cache at once."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        lock = (cache_folder() / "lock").open("w")
    except OSError as error:
        raise ServiceError(
            f"Programs cannot be kept in {cache_folder()}: {error.strerror}. "
            "Set NODEWARD_CACHE to a folder that you can write to."
        ) from error
    with lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.2)
        yield


async def find_programs(
    names: Sequence[str], say: Callable[[str], None], *, pinned: bool = False
) -> dict[str, Path]:
    """With `pinned`, a program on PATH is used only where the pinned one cannot be fetched."""
    failures = {}
    for package in sorted({PACKAGES[name] for name in names if pinned or not _locate(name)}):
        async with _cache_lock():
            if not _is_installed(package):
                say(f"Fetching {package} from conda-forge into {cache_folder()}")
                failures[package] = "the download did not end within 30 minutes"
                with suppress(TimeoutError):
                    failures[package] = await asyncio.wait_for(_fetch(package), 1800)
    found = {name: path for name in names if (path := _locate(name))}
    if lacking := [name for name in names if name not in found]:
        lines = (f"  {name} ({PACKAGES[name]}): {failures.get(PACKAGES[name])}" for name in lacking)
        raise ServiceError(
            f"These programs could not be fetched for {platform.system()} {platform.machine()}. "
            "Install them yourself, and put them on PATH:\n" + "\n".join(lines)
        )
    return found


def _prefix(package: str) -> Path:
    return cache_folder() / package.replace("==", "-")


def _is_installed(package: str) -> bool:
    return (_prefix(package) / "complete").exists()


def _locate(name: str) -> Path | None:
    pinned = _prefix(PACKAGES[name]) / "bin" / name
    if _is_installed(PACKAGES[name]) and pinned.exists():
        return pinned
    return Path(on_path).absolute() if (on_path := shutil.which(name)) else None


async def _fetch(package: str) -> str:
    """Install one package. Returns why that failed."""
    downloads = cache_folder() / "downloads"
    shutil.rmtree(_prefix(package), ignore_errors=True)
    try:
        import rattler  # noqa: PLC0415 - slow to import, and left out of the container image

        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, _prefix(package), cache_dir=downloads / "packages", show_progress=False
        )
    except Exception as error:  # noqa: BLE001 - its errors share no base class
        return one_line(str(error), 200)
    (_prefix(package) / "complete").touch()
    return "the package does not hold it"
