"""`nodeward demo --scheduler slurm`: two faults on a real Slurm, printed line by line."""

import asyncio
import secrets
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx
import yaml
from rich.console import Console

from nodeward.alert_rules.recordings import NOW
from nodeward.faults.catalog import DEFAULT_FAULTS
from nodeward.lab.lab import demo_folder, engine_process
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import Webhook, answers, loopback_client, monitoring
from nodeward.lab.panel import open_panel
from nodeward.lab.slurm import GPUS, SlurmLab, slurm_lab
from nodeward.programs.conda import find_programs
from nodeward.programs.process import free_port

NODES = HEALED, THEIRS, HEALTHY = "gpu-1", "gpu-2", "gpu-3"
_FAULT, _THEIR_REASON = "GPUDeviceLost", "new fans"
_PLAY_FOR = 75.0


class SlurmDemo:
    def __init__(self, console: Console, *, keep: bool) -> None:
        self._console, self._keep = console, keep
        self._port, self._token = free_port(), secrets.token_hex(16)
        self._url, self._began = f"http://127.0.0.1:{self._port}", time.monotonic()
        self._phases: dict[str, str] = {}
        # None until the scenario has been played to its end.
        self.passed: bool | None = None

    async def run(self) -> None:
        async with slurm_lab([Machine(name, gpus=GPUS) for name in NODES]) as slurm:
            with demo_folder(lambda: self.passed is False, self._say) as folder:
                await self._run_in(slurm, folder)

    async def _run_in(self, slurm: SlurmLab, folder: Path) -> None:
        programs = await find_programs(["prometheus", "temporal"], self._say)
        webhook = Webhook(f"{self._url}/webhooks/alertmanager", self._token)
        async with AsyncExitStack() as stack:
            self._say("Slurm is up. Starting Prometheus and nodeward ...", "dim")
            panel = await stack.enter_async_context(open_panel(slurm))
            watching = await stack.enter_async_context(
                monitoring(programs["prometheus"], folder, panel.port, webhook)
            )
            client = await stack.enter_async_context(loopback_client())
            self._install(slurm, folder, watching.prometheus_url)
            engine = engine_process("nodeward", folder, "serve")
            engine.start()
            stack.push_async_callback(engine.stop, 5)
            jobs = {name: await slurm.submit("--nodelist", name) for name in NODES}
            await engine.until_ready(lambda: answers(f"{self._url}/readyz"))
            await engine.until_ready(lambda: _is_watched(client, watching.prometheus_url))
            self._say("\nReal:      nodeward, Temporal, slurmctld, slurmd, its jobs, Prometheus")
            self._say("Simulated: the machines' GPUs, exporters and reboots")
            if not watching.alertmanager_url:
                self._say("           Alertmanager, which is not on PATH")
            self._say("")
            await self._play(slurm, client, jobs)
            if self._keep:
                self._say(
                    "\nThe lab stays up until Ctrl-C. In another terminal:\n\n"
                    f"  export NODEWARD_CONFIG={folder}/nodeward.yaml NODEWARD_LAB={panel.url}\n"
                    f"  export SLURM_CONF={slurm.environment['SLURM_CONF']}\n"
                    f"  sinfo -R; nodeward show {HEALED}; nodeward inject {HEALTHY} {_FAULT}\n"
                )
                while True:
                    await self._print_changes(client)

    async def _play(self, slurm: SlurmLab, client: httpx.AsyncClient, jobs: dict[str, str]) -> None:
        self._began = time.monotonic()
        drain = (f"NodeName={THEIRS}", "State=DRAIN", f"Reason={_THEIR_REASON}")
        await slurm.run("scontrol", "update", *drain)
        self._say(f'An administrator drains {THEIRS}: "{_THEIR_REASON}"', "bold")
        for name in (HEALED, THEIRS):
            self._say(f"Breaking a GPU of {name}: {_FAULT}", "bold")
            slurm.machines[name].break_gpu(_FAULT)
        while time.monotonic() < self._began + _PLAY_FOR:
            await self._print_changes(client)
            if self._phases.get(HEALED) == "closed":
                break
        claims = await _judge(slurm, jobs)
        self._say(f"\n{await slurm.run('sinfo', '-N', '-o', '%N %.12T  %E')}\n")
        for claim, holds in claims.items():
            self._say(f"{'ok    ' if holds else 'WRONG '} {claim}", "green" if holds else "red")
        self.passed = all(claims.values())

    async def _print_changes(self, client: httpx.AsyncClient) -> None:
        await asyncio.sleep(0.3)
        with suppress(httpx.HTTPError):
            headers = {"Authorization": f"Bearer {self._token}"}
            reply = await client.get(f"{self._url}/api/v1/status", headers=headers, timeout=5)
            incidents = {i["node"]: i for i in reply.raise_for_status().json()["incidents"]}
            for node in sorted({*incidents, *self._phases}):
                now = incidents.get(node, {"phase": "closed", "waitingFor": None})
                if self._phases.get(node) != now["phase"]:
                    self._phases[node], at = now["phase"], time.monotonic() - self._began
                    self._say(f"{at:4.0f} s  {node}  {now['phase']:12}{now['waitingFor'] or ''}")

    def _install(self, slurm: SlurmLab, folder: Path, prometheus_url: str) -> None:
        policy = {
            "apiVersion": "nodeward.dev/v1",
            "kind": "NodeHealer",
            "metadata": {"name": "demo"},
            "spec": {
                "nodeSelector": {"matchLabels": {"slurm/partition.gpu": "true"}},
                "unhealthyConditions": [
                    {"type": fault, "durationTime": "1s"} for fault in DEFAULT_FAULTS
                ],
                "nodeHealingPolicy": {"minNodeCoolingMinutes": 0, "maxUnavailable": "100%"},
                "timeouts": {"drain": "1m", "reboot": "1m", "verify": "30s"},
                "verify": {"stableFor": "2s"},
            },
        }
        config = {
            "listen": f"127.0.0.1:{self._port}",
            "webhookToken": self._token,
            "apiToken": self._token,
            "prometheus": {"url": prometheus_url},
            "clusters": [{"name": "lab", "slurm": slurm.settings}],
            "policies": ["policy.yaml"],
            "auditLog": "audit.jsonl",
        }
        (folder / "policy.yaml").write_text(yaml.safe_dump(policy, sort_keys=False))
        (folder / "nodeward.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style, markup=False, highlight=False, soft_wrap=True)


async def _is_watched(client: httpx.AsyncClient, prometheus_url: str) -> bool:
    """The rules detect changes, so Prometheus must first scrape each GPU while it is healthy."""
    query = {"query": f'count({NOW}{{xid=""}}) >= {GPUS * len(NODES)}'}
    reply = await client.get(f"{prometheus_url}/api/v1/query", params=query)
    return bool(reply.json()["data"]["result"])


async def _judge(slurm: SlurmLab, jobs: dict[str, str]) -> dict[str, bool]:
    """Each expected outcome, and whether it holds according to Slurm."""
    healed, others = slurm.machines[HEALED], (THEIRS, HEALTHY)
    requeued = await slurm.run("squeue", "-h", "-j", jobs[HEALED], "-O", "RestartCnt")
    reason = await slurm.run("sinfo", "-h", "-n", THEIRS, "-o", "%E")
    kept = [await slurm.jobs_on(name) == [jobs[name]] for name in others]
    return {
        f"{HEALED} was drained, rebooted once, verified and resumed": (
            len(healed.reboots) == 1 and not (healed.faults or await slurm.is_closed(HEALED))
        ),
        "Its job was requeued once, and is not lost": requeued == "1",
        f"{THEIRS} keeps the administrator's drain": reason == _THEIR_REASON,
        "No other node was rebooted, and no other job was touched": (
            all(kept) and not slurm.harm and not any(slurm.machines[n].reboots for n in others)
        ),
    }
