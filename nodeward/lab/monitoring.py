"""Prometheus with nodeward's own alert rules, and Alertmanager or a relay to deliver them."""

import asyncio
import json
import shutil
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from nodeward.alert_rules.rules import alert_rules
from nodeward.faults.catalog import CHECK_FAILED
from nodeward.faults.thresholds import Thresholds
from nodeward.lab.node_exporter import CHECK
from nodeward.policies.matching.heartbeat import HEARTBEAT
from nodeward.programs.process import Process, free_port

# The lab scrapes every second.
_RULES = alert_rules(Thresholds.model_validate({"confirmFor": "1s"}))
# The lab's engines keep the default thresholds, and would call these rules outdated.
_RULES["groups"][-1] = alert_rules()["groups"][-1]
_CHECK = {"alert": CHECK_FAILED, "expr": f"{CHECK} == 1", "labels": {"remediation": "nodeward"}}
_RULES["groups"].insert(0, {"name": "site", "rules": [_CHECK]})
_HEARTBEAT_ROUTE = {"matchers": [f'alertname="{HEARTBEAT}"'], "repeat_interval": "5s"}
# Debian's builds would write to /var/lib, and Alertmanager's gossip would listen on every address.
_FLAGS = {
    "prometheus": ["--storage.tsdb.path=prometheus"],
    "alertmanager": ["--storage.path=alertmanager", "--cluster.listen-address="],
}


@dataclass(frozen=True)
class Webhook:
    url: str
    token: str


@dataclass(frozen=True)
class Monitoring:
    prometheus_url: str
    rule_file: Path
    # Empty if Alertmanager is not installed, and the lab relays the alerts itself.
    alertmanager_url: str

    async def set_alerting(self, *, on: bool) -> None:
        """Running every rule every second is most of what an idle lab costs."""
        self.rule_file.write_text(json.dumps(_RULES if on else {"groups": []}))
        async with loopback_client() as client:
            (await client.post(f"{self.prometheus_url}/-/reload")).raise_for_status()


def find_alertmanager() -> str | None:
    """conda-forge has no build of it. The second name is Debian's."""
    return shutil.which("alertmanager") or shutil.which("prometheus-alertmanager")


def monitoring_server(
    name: str, program: Path | str, config: Path, address: str, *flags: str
) -> Process:
    """A Prometheus or an Alertmanager that keeps its data beside its config file."""
    own = [f"--config.file={config.name}", f"--web.listen-address={address}", *_FLAGS[name]]
    return Process(name, [program, *own, *flags], config.parent)


def loopback_client() -> httpx.AsyncClient:
    """An HTTP client that ignores proxy settings."""
    # It speaks no TLS, and an empty context saves loading the CA bundle each time.
    no_trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.AsyncClient(trust_env=False, timeout=20, verify=no_trust)


async def answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        async with loopback_client() as client:
            return (await client.get(url)).is_success
    return False


@asynccontextmanager
async def monitoring(
    prometheus: Path, folder: Path, exporter_port: int, webhook: Webhook, real_node: str = ""
) -> AsyncIterator[Monitoring]:
    """The exporter serves many simulated machines, or else it is that of `real_node`."""
    interval, labels = ("5s", {"node": real_node}) if real_node else ("1s", {})
    async with AsyncExitStack() as stack:
        alertmanagers = []
        if program := find_alertmanager():
            alertmanagers.append(await _start_alertmanager(stack, program, folder, webhook))
        address = f"127.0.0.1:{free_port()}"
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": ["rules.json"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
            "scrape_configs": [
                {
                    "job_name": "dcgm",
                    "static_configs": [
                        {"targets": [f"127.0.0.1:{exporter_port}"], "labels": labels}
                    ],
                }
            ],
        }
        (folder / "rules.json").write_text(json.dumps(_RULES))
        (file := folder / "prometheus.json").write_text(json.dumps(config))
        # An alert sent before Prometheus has found Alertmanager would wait a minute.
        flags = ("--web.enable-lifecycle", "--rules.alert.resend-delay=1s")
        server = monitoring_server("prometheus", prometheus, file, address, *flags)
        await _start(stack, server, address)
        if not alertmanagers:
            stack.callback(asyncio.create_task(relay(f"http://{address}", webhook)).cancel)
        alertmanager_url = f"http://{alertmanagers[0]}" if alertmanagers else ""
        yield Monitoring(f"http://{address}", folder / "rules.json", alertmanager_url)


async def relay(prometheus_url: str, webhook: Webhook) -> None:
    """Stands in for Alertmanager: posts what fires, and what has stopped firing."""
    before: dict[str, dict[str, Any]] = {}
    async with loopback_client() as client:
        while True:
            await asyncio.sleep(1)
            with suppress(httpx.HTTPError):
                reply = (await client.get(f"{prometheus_url}/api/v1/alerts")).raise_for_status()
                firing = {
                    json.dumps([a["labels"], a["activeAt"]]): {**a, "startsAt": a["activeAt"]}
                    for a in reply.json()["data"]["alerts"]
                    if a["state"] == "firing"
                }
                alerts = [
                    {**alert, "status": "firing" if key in firing else "resolved"}
                    for key, alert in (before | firing).items()
                ]
                if not alerts:
                    continue
                headers = {"Authorization": f"Bearer {webhook.token}"}
                body = {"alerts": alerts, "groupKey": HEARTBEAT}
                sent = await client.post(webhook.url, json=body, headers=headers)
                sent.raise_for_status()
                before = firing


async def _start_alertmanager(
    stack: AsyncExitStack, program: str, folder: Path, webhook: Webhook
) -> str:
    address = f"127.0.0.1:{free_port()}"
    hook = {"url": webhook.url, "http_config": {"authorization": {"credentials": webhook.token}}}
    config = {
        "route": {
            "receiver": "nodeward",
            "group_wait": "1s",
            "group_interval": "1s",
            "routes": [_HEARTBEAT_ROUTE],
        },
        "receivers": [{"name": "nodeward", "webhook_configs": [hook]}],
    }
    (file := folder / "alertmanager.json").write_text(json.dumps(config))
    await _start(stack, monitoring_server("alertmanager", program, file, address), address)
    return address


async def _start(stack: AsyncExitStack, process: Process, address: str) -> None:
    stack.callback(process.kill)
    process.start()
    await process.until_ready(lambda: answers(f"http://{address}/-/ready"))
