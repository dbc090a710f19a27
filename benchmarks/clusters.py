"""100,000 nodes in 20 clusters under one budget. Kubernetes is a stand-in, and Temporal is real.

python -m benchmarks.clusters [CLUSTERS NODES_IN_EACH]
"""

import asyncio
import json
import sys
import time
from statistics import median

from benchmarks.bench import DEFAULT, figure, open_bench, run, say
from benchmarks.fleet import alert, webhook
from benchmarks.stand_in import api_servers, machine
from tests import builders

GPUS, NEW_FAULTS = 8, 20
# The stand-in cannot reboot a node, so the fleet grants no permit.
FLEET = {"limits": {"maxHealConcurrency": 0}, "breaker": {"maxFaulted": "20%"}}


def alerts_for(cluster, numbers, gpus):
    alerts = [alert(machine(cluster, number), gpu) for number in numbers for gpu in range(gpus)]
    for one in alerts:
        one["labels"]["cluster"] = cluster
    return webhook(alerts)


async def send(bench, body):
    """As Alertmanager does, it sends again after a 503. Returns how often."""
    refusals = 0
    while (reply := await bench.post(content=body)).status_code == 503:
        refusals += 1
        await asyncio.sleep(1)
    reply.raise_for_status()
    return refusals


async def start(bench, servers, clusters):
    for name in clusters:
        (bench.folder / name).write_text(json.dumps(servers.kubeconfig(name)))
    listed = [{"name": name, "kubernetes": {"kubeconfig": name}} for name in clusters]
    await bench.prepare(nodes=0, config={"clusters": listed, **FLEET})
    (bench.folder / "policy.yaml").write_text(json.dumps(builders.manifest("gpu", DEFAULT)))

    async def knows_every_node():
        reply = await bench.call("GET", "status") if await bench.is_ready() else None
        pools = reply.json()["pools"] if reply and reply.is_success else []
        return sum(pool["nodes"] for pool in pools) == len(clusters) * servers.size

    began = time.monotonic()
    await bench.spawn(wait=False)
    await bench.until(knows_every_node, within=300)
    figure("from the start until it knows every node", time.monotonic() - began, "s")


async def a_few_are_faulty(bench, servers, clusters):
    say(" 1% faulty")
    faulty, took = servers.size // 100, []
    for name in clusters:
        await send(bench, alerts_for(name, range(faulty), 1))
    await bench.until(lambda: len(servers.cordoned_at) == faulty * len(clusters), within=120)
    for turn in range(NEW_FAULTS):
        await asyncio.sleep(0.5)
        name, number = clusters[turn % len(clusters)], faulty + turn
        body, node, began = alerts_for(name, [number], 1), machine(name, number), time.monotonic()
        await send(bench, body)
        await bench.until(lambda node=node: node.name in servers.cordoned_at)
        took.append(servers.cordoned_at[node.name] - began)
    figure(f"a new fault's cordon, median of {len(took)}", median(took) * 1000, "ms", at_most=200)
    figure("peak memory", bench.peak_memory, "MB", at_most=1500)
    return faulty * len(clusters) + NEW_FAULTS


async def all_are_faulty(bench, servers, clusters, sent):
    say(f" all faulty, with {GPUS} alerts each")
    began, refusals = time.monotonic(), 0
    for name in clusters:
        body = await asyncio.to_thread(alerts_for, name, range(servers.size), GPUS)
        refusals += await send(bench, body)
    sent += len(clusters) * servers.size * GPUS
    figure(f"all stored, after {refusals} refusals", time.monotonic() - began, "s")

    async def every_breaker_has_tripped():
        status = (await bench.call("GET", "status?limit=1")).json()
        return sum(bool(pool["breaker"]) for pool in status.get("pools", [])) == len(clusters)

    await bench.until(every_breaker_has_tripped, within=300)
    figure("every breaker has tripped", time.monotonic() - began, "s")
    took = []
    for _ in range(5):
        asked = time.monotonic()
        (await bench.call("GET", "status?limit=200")).raise_for_status()
        took.append(time.monotonic() - asked)
    figure("a page of status, the slowest of 5", max(took), "s", at_most=2)
    figure("peak memory", bench.peak_memory, "MB", at_most=3000)
    for bench.name in clusters:
        sent -= await bench.alerts_kept()
    figure("alerts lost", sent, at_most=0)


async def main(folder):
    count, size = [*map(int, sys.argv[1:])] or [20, 5000]
    clusters = [f"c{number}" for number in range(count)]
    async with open_bench(folder, controllers=False) as bench, api_servers(size) as servers:
        bench.http.timeout = 180
        await start(bench, servers, clusters)
        sent = await a_few_are_faulty(bench, servers, clusters)
        await all_are_faulty(bench, servers, clusters, sent)


if __name__ == "__main__":
    run(main)
