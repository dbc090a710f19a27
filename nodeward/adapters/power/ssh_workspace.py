"""A private folder for one run of ssh, so that it works under any UID and with any mount."""

import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nodeward.adapters.power.base import NotSentError

MOST_LOGGED = 256 * 1024


@dataclass(frozen=True, slots=True)
class Workspace:
    key: Path
    # ssh's own log is kept apart, so that nothing the other side prints can pass for it.
    log: Path
    environment: dict[str, str]

    def logged(self) -> str:
        with self.log.open(encoding="utf-8", errors="replace") as log:
            return log.read(MOST_LOGGED)


@contextmanager
def workspace(key: Path) -> Iterator[Workspace]:
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="nodeward-ssh-")))
            space = Workspace(_private(key, folder), folder / "log", _with_a_user(folder))
            space.log.touch()
        except OSError as error:
            raise NotSentError(
                f"ssh cannot be run: {error}. It needs to read identityFile, "
                "and to write in /tmp or $TMPDIR"
            ) from None
        yield space


def _private(key: Path, folder: Path) -> Path:
    """ssh refuses a key that others may read, and a read-only mount cannot be changed."""
    if not key.stat().st_mode & 0o077:
        return key
    copy = folder / "key"
    copy.touch(0o600)
    copy.write_bytes(key.read_bytes())
    # ssh looks for a certificate beside the key.
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{key}-cert.pub", f"{copy}-cert.pub")
    return copy


def _with_a_user(folder: Path) -> dict[str, str]:
    """OpenSSH exits under a UID with no passwd entry, so nss_wrapper gives it one."""
    uid, gid = os.getuid(), os.getgid()
    with suppress(KeyError):
        pwd.getpwuid(uid)
        return {}
    (folder / "passwd").write_text(f"nodeward:x:{uid}:{gid}::{folder}:/bin/sh\n")
    (folder / "group").write_text(f"nodeward:x:{gid}:\n")
    return {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
        "NSS_WRAPPER_GROUP": str(folder / "group"),
    }
