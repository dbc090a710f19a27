"""A rolling restart, as the nodes, Prometheus and the logs see it."""

import asyncio
import json
import re
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from temporalio.api.enums.v1 import PendingActivityState

from nodeward.lab.monitoring import answers
from nodeward.programs.process import free_port
from tests.alert_rules import dashboards
from tests.builders import LOST, alert
from tests.rig import until

RULES = Path(__file__).parents[2] / "deploy/alerts/nodeward.yaml"


async def total(rig, address, metric, **labels):
    text = (await rig.http.get(f"http://{address}/metrics")).raise_for_status().text
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    wanted = (s for s in samples if s.name == f"nodeward_{metric}")
    return sum(s.value for s in wanted if s.labels.items() >= labels.items())


async def drainer(rig, machine):
    """The worker that has the drain now. After a crash it would have come by a timeout."""
    pending = (await (await rig.workflow(machine)).describe()).raw_description.pending_activities
    started = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
    drains = [a for a in pending if a.activity_type.name == "drain" and a.state == started]
    assert not any(a.last_failure.HasField("timeout_failure_info") for a in drains)
    return next((a.last_worker_identity for a in drains), "")


@pytest.mark.slow
async def test_a_new_worker_finishes_the_drain_and_everything_is_counted_once(rig, prometheus):
    (machine,) = await rig.prepare(config={"logFormat": "json"})
    receiver, old, new = (f"127.0.0.1:{port}" for port in (rig.port, free_port(), free_port()))
    job = {"job_name": "nodeward", "static_configs": [{"targets": [receiver, old, new]}]}
    every = {"scrape_interval": "500ms"}
    _, watcher = prometheus({"global": every, "scrape_configs": [job]})

    async def query(expression):
        with suppress(httpx.HTTPError):
            reply = await rig.http.get(
                f"http://{watcher}/api/v1/query", params={"query": expression}
            )
            return reply.raise_for_status().json()["data"]["result"]

    old_worker = await rig.spawn("worker", "--listen", old)
    await rig.spawn("serve", "--no-worker")
    await old_worker.until_ready(lambda: answers(f"http://{old}/readyz"))
    for route in ("", "api/v1/status", "api/v1/openapi.json", "docs", "webhooks/alertmanager"):
        assert (await rig.http.get(f"http://{old}/{route}")).status_code == 404
    assert await answers(f"http://{old}/healthz")

    is_running = await rig.pod(machine, "job")
    budget = await rig.protect("job")
    await rig.fire(alert(LOST, machine), alert(LOST, node="nowhere"))
    await rig.waits(machine, "PodDisruptionBudget", phase="draining")
    began, first = time.time(), await drainer(rig, machine)
    new_worker = await rig.spawn("worker", "--listen", new)
    await new_worker.until_ready(lambda: answers(f"http://{new}/readyz"))
    for address in (receiver, old, new):
        await until(lambda at=address: total(rig, at, "incidents", phase="draining"))
        assert await total(rig, address, "incidents") == 1
        assert await total(rig, address, "budget_used", budget="maxHealConcurrency") == 1
        assert await total(rig, address, "unmatched_alerts") == 1
    assert await total(rig, old, "actions_total", action="cordoned") == 1
    await until(lambda: query(f'nodeward_actions_total{{instance="{new}"}}'))

    async def is_handed_over():
        return await drainer(rig, machine) not in ("", first)

    await asyncio.gather(old_worker.stop(grace=30), until(is_handed_over))
    assert is_running() and not machine.reboots
    blocked_for = time.time() - began
    await rig.api.call("DELETE", budget)
    await rig.released(machine, reboots=1)

    # The new worker has replayed all that the old one did.
    assert set(Counter(line["action"] for line in rig.audit).values()) == {1}
    for action, count in (("cordoned", 0), ("drained", 1), ("reboot-requested", 1)):
        assert await total(rig, new, "actions_total", action=action) == count
    assert await total(rig, new, "step_duration_seconds_count", phase="draining") == 1
    assert await total(rig, new, "step_duration_seconds_sum", phase="draining") > blocked_for
    assert await total(rig, new, "time_to_repair_seconds_count", by="engine") == 1
    out_for = machine.uncordons[0] - machine.cordons[0]
    assert abs(await total(rig, new, "time_to_repair_seconds_sum") - out_for) < 2
    assert machine.name not in (await rig.http.get(f"http://{new}/metrics")).text

    chosen = {"cluster": rig.name, "pool": "gpu"}
    for title, expression in (
        *dashboards.panel_queries("nodeward", **chosen),
        *dashboards.variable_queries("nodeward", **chosen),
        *((name, name) for name in re.findall(r"nodeward_\w+", RULES.read_text())),
    ):
        await until(lambda e=expression: query(e), 10, lambda t=title: asyncio.sleep(0, t))

    lines = [json.loads(line) for line in old_worker.log.read_text().splitlines()]
    assert lines[-1]["message"] == "Stopped."
    assert [line for line in lines if line["level"] not in ("info", "warning")] == []
    cordon = next(line for line in lines if line.get("action") == "cordoned")
    where = [rig.name, machine.name, rig.audit[0]["incident"]]
    assert [cordon[key] for key in ("cluster", "node", "incident")] == where
    assert {line.get("cluster") for line in lines if "temporalio" in line["logger"]} >= {rig.name}


async def test_a_reboot_that_is_being_sent_is_seen_through(rig):
    program, *options, script, port, path = rig.reboot_command
    slowly = f"import time; open('sending', 'w').close(); time.sleep(2); {script}"
    reboot = {"reboot": {"command": [program, *options, slowly, port, path]}}
    (machine,) = await rig.start(cluster=reboot)
    await rig.fire(alert(LOST, machine))
    await rig.until((rig.folder / "sending").exists)
    await rig.stop()
    await rig.run()

    await rig.released(machine, reboots=1)
    (sent,) = (line["text"] for line in rig.audit if line["action"] == "reboot-requested")
    assert sent == "Requested a reboot."
