"""The demo's scenario: a small fleet with jobs, three faults, and the expected outcome."""

import secrets
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.alert_rules.recordings import NOW
from nodeward.faults.catalog import ALLOCATABLE_LOW, MONITOR_BROKEN
from nodeward.lab.exporter import Exporter
from nodeward.lab.lab import Lab
from nodeward.lab.machines import INJECTABLE, Machine
from nodeward.lab.monitoring import loopback_client
from nodeward.lab.slack import SlackStandIn
from nodeward.model.nodes import GPU

NODES = [f"gpu-{number}" for number in range(1, 7)]
AMD_NODE = "amd-1"
HEALED, TICKETED, QUEUED = "gpu-2", "gpu-4", "gpu-5"
FIRST_FAULTS = {HEALED: "GPUDeviceLost", TICKETED: "GPUDoubleBitEccError"}
LATER_FAULTS = {QUEUED: "GPUNvlinkError"}
APPROVALS = {FIRST_FAULTS[HEALED]: ["reboot"]}
HEALS_PER_HOUR = 2
JOBS = 12

_POOL = {"pool": "gpu"}
# A GPU that is lost is missing too, and its alert must come first.
_DURATIONS = {ALLOCATABLE_LOW: "30s"}
_POST = "import httpx, sys; httpx.post(sys.argv[1], trust_env=False).raise_for_status()"
_APPS = "/apis/apps/v1/namespaces/default"


@dataclass(frozen=True)
class Installation:
    config: Path
    policy: Path
    api_token: str


def install(lab: Lab, slack: SlackStandIn, ui_port: int) -> Installation:
    policy = {
        "apiVersion": "nodeward.dev/v1",
        "kind": "NodeHealer",
        "metadata": {"name": "demo"},
        "spec": {
            "nodeSelector": {"matchLabels": _POOL},
            "unhealthyConditions": [
                {
                    "type": fault,
                    "durationTime": _DURATIONS.get(fault, "3s"),
                    "approve": APPROVALS.get(fault, []),
                }
                for fault in INJECTABLE
                if fault != MONITOR_BROKEN
            ],
            "nodeHealingPolicy": {
                "maxHealNodesPerHour": HEALS_PER_HOUR,
                "minNodeCoolingMinutes": 0,
                "maxUnavailable": "50%",
            },
            "breaker": {"maxFaulted": "100%"},
            "timeouts": {"drain": "1m", "reboot": "1m", "verify": "30s"},
            "verify": {"stableFor": "4s"},
        },
    }
    installed = Installation(
        lab.folder / "nodeward.yaml", lab.folder / "policy.yaml", secrets.token_hex(16)
    )
    switch = f"{lab.panel.url}/machines/{{node}}/reboot?cold"
    config = {
        "listen": f"127.0.0.1:{lab.engine_port}",
        "webhookToken": lab.webhook_token,
        "apiToken": installed.api_token,
        "embeddedTemporal": {"uiPort": ui_port},
        "prometheus": {"url": lab.monitoring.prometheus_url},
        "clusters": [
            {
                "name": "lab",
                "kubernetes": {"kubeconfig": str(lab.kubernetes.kubeconfig("engine"))},
                # No reboot pod can start on a node that is NotReady.
                "powerCycle": {"command": [sys.executable, "-c", _POST, switch]},
            }
        ],
        "policies": [installed.policy.name],
        "tickets": {"webhook": {"url": f"{lab.panel.url}/tickets"}},
        "slack": slack.settings,
        "auditLog": "audit.jsonl",
    }
    installed.policy.write_text(yaml.safe_dump(policy, sort_keys=False))
    installed.config.write_text(yaml.safe_dump(config, sort_keys=False))
    return installed


async def populate(lab: Lab) -> None:
    for name in NODES:
        await lab.fleet.add(Machine(name, dict(_POOL), down_for=5))
    await lab.fleet.add(Machine(AMD_NODE, dict(_POOL), down_for=5, exporter=Exporter(amd=True)))
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "trainer"}},
    }
    trainer = _workload(
        "trainer",
        {"resources": {"limits": {GPU: "2"}}},
        {
            "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
            "topologySpreadConstraints": [spread],
        },
    )
    trainer["spec"]["replicas"] = JOBS
    await lab.kubernetes.create(f"{_APPS}/deployments", trainer)
    await lab.kubernetes.create(f"{_APPS}/daemonsets", _workload("dcgm-exporter", {}, {}))


async def is_watched(lab: Lab) -> bool:
    """The rules detect changes, so Prometheus must first scrape each GPU while it is healthy."""
    async with loopback_client() as client:
        query = {"query": f'count({NOW}{{xid=""}}) >= {8 * len(lab.fleet.machines)}'}
        reply = await client.get(f"{lab.monitoring.prometheus_url}/api/v1/query", params=query)
    return bool(reply.json()["data"]["result"])


async def inject(lab: Lab, faults: dict[str, str]) -> None:
    for name, fault in faults.items():
        await lab.fleet.inject(lab.fleet.machines[name], fault)


def running_jobs(lab: Lab, name: str) -> int:
    jobs = lab.fleet.jobs_on(lab.fleet.machines[name])
    return sum(pod["status"].get("phase") == "Running" for pod in jobs)


def judge(lab: Lab, incidents: dict[str, Json]) -> dict[str, bool]:
    """Each expected outcome, and whether it holds. Only the wait reason comes from the engine."""
    machines, tickets = lab.fleet.machines, lab.panel.tickets
    healed, ticketed, queued = machines[HEALED], machines[TICKETED], machines[QUEUED]
    others = [m for m in machines.values() if m not in (healed, ticketed, queued)]
    return {
        f"{HEALED} was drained, rebooted once, verified, and is back in service": (
            len(healed.reboots) == len(healed.uncordons) == 1
            and not (healed.cordoned or healed.faults or tickets(healed))
        ),
        f"{TICKETED} is cordoned and drained, has one ticket, and was never rebooted": (
            ticketed.cordoned
            and len({ticket["key"] for ticket in tickets(ticketed)}) == 1
            and not (ticketed.reboots or lab.fleet.jobs_on(ticketed))
        ),
        f"{QUEUED} is cordoned, keeps its jobs, and waits for maxHealNodesPerHour": (
            queued.cordoned
            and not queued.reboots
            and running_jobs(lab, QUEUED) > 0
            and "maxHealNodesPerHour" in (incidents.get(QUEUED, {}).get("waitingFor") or "")
        ),
        "No healthy node was touched, and no node was rebooted under a job": (
            not lab.fleet.harm and not any(m.cordons or m.reboots for m in others)
        ),
        f"All {JOBS} jobs are running": sum(running_jobs(lab, name) for name in NODES) == JOBS,
    }


def _workload(name: str, container: Json, pod: Json) -> Json:
    labels = {"app": name}
    spec = {"containers": [{"name": name, "image": name, **container}], **pod}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
