"""Builds the Dockerfile with buildah, on base images that are made here."""

import hashlib
import os
import re
import shlex
import ssl
import tempfile
from pathlib import Path

from nodeward.lab.vm.disk import bootstrap, run
from nodeward.programs.conda import cache_folder, find_programs
from tests.adapters.power.rigs import program
from tests.deploy.tools import ROOT

REPOSITORY, TAG = "images.example.com/nodeward", "test"
_PYTHON = "python3-venv,python-is-python3,ca-certificates"
# Docker's slim images leave these out too.
_SLIM = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
_NO_APT_CACHE = '--aptopt=Dir::Cache { pkgcache ""; srcpkgcache ""; }'


async def built_image():
    """An archive of the image. It is built again when a file that goes into it has changed."""
    let_in = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    paths = (
        p for name in ["Dockerfile", *let_in] for p in [ROOT / name, *ROOT.glob(f"{name}/**/*")]
    )
    files = sorted(p for p in paths if p.is_file() and "__pycache__" not in p.parts)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    archive = cache_folder() / f"image-{digest}.tar"
    if not archive.exists():
        with tempfile.TemporaryDirectory(dir=cache_folder()) as work:
            built = await _build(Path(work))
            for older in cache_folder().glob("image-*.tar"):
                older.unlink()
            built.rename(archive)
    return archive


async def _build(work):
    buildah = [program("buildah", "buildah"), "--storage-driver=vfs"]
    buildah += [f"--root={work}/storage", f"--runroot={work}/run"]
    temporal, python = re.findall(
        r"^FROM (\S+:\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE
    )
    binary = (await find_programs(["temporal"], print, pinned=True))["temporal"]

    async def stand_in(name, *added):
        container = (await run(*buildah, "from", "scratch")).strip()
        await run("nice", *buildah, "add", container, *added)
        await run(*buildah, "config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
        await run("nice", *buildah, "commit", "--rm", container, name)

    try:
        await stand_in(temporal, binary, "/usr/local/bin/temporal")
        await stand_in(python, await _python_root(work), "/")
        # pip must trust what this machine trusts, which may include a package cache.
        trusted = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
        options = ["--isolation=chroot", "--pull-never", f"--volume={trusted}:/run/ca.pem:ro"]
        settings = {"BUILDER": shlex.join(buildah), "ARGS": shlex.join(options)}
        settings["IMAGE"] = name = f"{REPOSITORY}:{TAG}"
        await run("nice", "make", "image", *(f"{k}={v}" for k, v in settings.items()), folder=ROOT)
        await run("nice", *buildah, "push", name, f"docker-archive:{work}/image.tar:{name}")
    finally:
        # Unless this is root, the files belong to other UIDs.
        await run(*buildah, "rmi", "--all", "--force")
    return work / "image.tar"


async def _python_root(work):
    root = cache_folder() / "python-root.tar"
    if not root.exists():
        trust = r"""--customize-hook=printf '[global]\ncert=/run/ca.pem\n' > "$1/etc/pip.conf" """
        await bootstrap(_PYTHON, "root.tar", *_SLIM, trust, _NO_APT_CACHE, folder=work)
        (work / "root.tar").rename(root)
    return root
