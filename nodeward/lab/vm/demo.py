"""`nodeward demo --vm`: one fault on a machine that really reboots, printed line by line."""

import asyncio
import time
from contextlib import suppress

import httpx
import yaml
from rich.console import Console

from nodeward.lab.lab import demo_folder, engine_process
from nodeward.lab.monitoring import answers, loopback_client
from nodeward.lab.vm.machine import IMAGE, NAME, PATIENCE, VirtualMachine, virtual_machine
from nodeward.model.nodes import GPU

_FAULT = "GPUDeviceLost"
_JOB = "trap 'touch /out/saved; exit' TERM; touch /out/started; sleep inf & wait"


class VmDemo:
    def __init__(self, console: Console, *, keep: bool) -> None:
        self._console, self._keep = console, keep
        # None until the scenario has been played to its end.
        self.passed: bool | None = None

    async def run(self) -> None:
        with demo_folder(lambda: self.passed is False, self._say) as folder:
            async with virtual_machine(folder, lambda text: self._say(f"{text} ...", "dim")) as vm:
                await self.run_on(vm)

    async def run_on(self, vm: VirtualMachine) -> None:
        await _install(vm)
        engine = engine_process("nodeward", vm.lab.folder, "serve")
        url = f"http://127.0.0.1:{vm.lab.engine_port}"
        engine.start()
        try:
            await engine.until_ready(lambda: answers(f"{url}/readyz"))
            await vm.sh("until [ -e /srv/started ]; do sleep 1; done")
            self._say("\nReal:      nodeward, Temporal, Kubernetes, Prometheus, and a virtual")
            self._say("           machine with systemd, containerd, a kubelet and a job")
            self._say("Simulated: its GPUs")
            if not vm.lab.monitoring.alertmanager_url:
                self._say("           Alertmanager, which is not on PATH")
            await self._play(vm, url)
            if self._keep:
                self._say(
                    "\nThe lab stays up until Ctrl-C. In another terminal:\n\n"
                    f"  export NODEWARD_CONFIG={vm.lab.folder}/nodeward.yaml\n"
                    f"  export KUBECONFIG={vm.lab.kubernetes.kubeconfig('admin')}\n"
                    f"  nodeward show {NAME}\n"
                )
                await asyncio.Event().wait()
        finally:
            await engine.stop(grace=5)

    async def _play(self, vm: VirtualMachine, url: str) -> None:
        boots = await vm.boots()
        self._say(f"\nBreaking a GPU of {NAME}: {_FAULT}", "bold")
        await vm.break_gpu(_FAULT)
        began, phase = time.monotonic(), ""
        async with loopback_client() as client:
            while phase != "closed" and (at := time.monotonic() - began) < 2 * PATIENCE:
                await asyncio.sleep(0.5)
                with suppress(httpx.HTTPError):
                    status = (await client.get(f"{url}/api/v1/status")).raise_for_status().json()
                    (now,) = status["incidents"] or [{"phase": phase and "closed"}]
                    if now["phase"] != phase:
                        phase = now["phase"]
                        self._say(f"{at:4.0f} s  {NAME}  {phase:12}{now.get('waitingFor') or ''}")
        cordoned = (await vm.node())["spec"].get("unschedulable")
        claims = {
            "The job got SIGTERM, and saved its work": "saved" in await vm.sh("ls /srv"),
            "The machine's journal shows one reboot": await vm.boots() == boots + 1,
            f"{NAME} is back in service, with every GPU": not cordoned and await vm.is_healthy(),
        }
        self._say("")
        for claim, holds in claims.items():
            self._say(f"{'ok    ' if holds else 'WRONG '} {claim}", "green" if holds else "red")
        self.passed = all(claims.values())

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style, markup=False, highlight=False, soft_wrap=True)


async def _install(vm: VirtualMachine) -> None:
    lab, labels = vm.lab, {"app": "trainer"}
    policy = {
        "apiVersion": "nodeward.dev/v1",
        "kind": "NodeHealer",
        "metadata": {"name": "demo"},
        "spec": {
            "nodeSelector": {"matchLabels": {"nvidia.com/gpu.present": "true"}},
            "unhealthyConditions": [{"type": _FAULT, "durationTime": "3s"}],
            "verify": {"stableFor": "4s"},
        },
    }
    kubernetes = {"kubeconfig": str(lab.kubernetes.kubeconfig("engine"))}
    config = {
        "listen": f"127.0.0.1:{lab.engine_port}",
        "webhookToken": lab.webhook_token,
        "prometheus": {"url": lab.monitoring.prometheus_url},
        "clusters": [{"name": "lab", "kubernetes": kubernetes}],
        "policies": ["policy.yaml"],
        "auditLog": "audit.jsonl",
    }
    (lab.folder / "policy.yaml").write_text(yaml.safe_dump(policy, sort_keys=False))
    (lab.folder / "nodeward.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    job = {"name": "main", "image": IMAGE, "command": ["sh", "-c", _JOB]}
    mounts = [{"name": "out", "mountPath": "/out"}]
    pod = {
        "containers": [{**job, "resources": {"limits": {GPU: 2}}, "volumeMounts": mounts}],
        "hostNetwork": True,
        "volumes": [{"name": "out", "hostPath": {"path": "/srv"}}],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    path = "/apis/apps/v1/namespaces/default/deployments"
    await lab.kubernetes.create(path, {"metadata": {"name": "trainer"}, "spec": spec})
