"""Brings the whole lab up, and takes it down again."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nodeward.lab.control_plane import PROGRAMS, REAL_NODE, ControlPlane, control_plane
from nodeward.lab.fleet import Fleet, simulated_fleet
from nodeward.lab.monitoring import Monitoring, Webhook, monitoring
from nodeward.lab.panel import Panel, open_panel
from nodeward.programs.conda import cache_folder, find_programs
from nodeward.programs.process import Process, free_port


@dataclass(frozen=True)
class Lab:
    folder: Path
    programs: dict[str, Path]
    kubernetes: ControlPlane
    fleet: Fleet
    panel: Panel
    monitoring: Monitoring
    # An engine that listens on this port, with this token, gets the lab's alerts.
    engine_port: int
    webhook_token: str


@asynccontextmanager
async def open_lab(
    folder: Path, say: Callable[[str], None], *, real_exporter: int = 0
) -> AsyncIterator[Lab]:
    """With `real_exporter`, the lab is set up for a real node, whose exporter has that port."""
    programs = await find_programs([*PROGRAMS, "prometheus", "temporal"], say)
    port, token = free_port(), secrets.token_hex(16)
    webhook = Webhook(f"http://127.0.0.1:{port}/webhooks/alertmanager", token)
    async with AsyncExitStack() as stack:
        say("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler")
        kubernetes = await stack.enter_async_context(
            control_plane(programs, folder, real_node=bool(real_exporter))
        )
        fleet = await stack.enter_async_context(simulated_fleet(kubernetes.api))
        panel = await stack.enter_async_context(open_panel(fleet))
        say("Starting Prometheus")
        exporter, node = (real_exporter, REAL_NODE) if real_exporter else (panel.port, "")
        watching = await stack.enter_async_context(
            monitoring(programs["prometheus"], folder, exporter, webhook, node)
        )
        yield Lab(folder, programs, kubernetes, fleet, panel, watching, port, token)


def bare_environment(home: Path) -> dict[str, str]:
    """Enough to run `nodeward`, with no kubeconfig, proxy or credential from the user's shell."""
    passed = (key for key in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if key in os.environ)
    own = {"HOME": str(home), "NODEWARD_CACHE": str(cache_folder())}
    return {key: os.environ[key] for key in passed} | own


def engine_process(name: str, folder: Path, *arguments: str) -> Process:
    argv = [sys.executable, "-m", "nodeward", *arguments]
    return Process(name, argv, folder, bare_environment(folder))


@contextmanager
def demo_folder(went_wrong: Callable[[], bool], say: Callable[[str], None]) -> Iterator[Path]:
    """It is kept only if there is a failure to look into."""
    folder, failed = Path(tempfile.mkdtemp(prefix="nodeward-demo-")), False
    try:
        yield folder
    except Exception:
        failed = True
        raise
    finally:
        if failed or went_wrong():
            say(f"The logs are kept in {folder}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
