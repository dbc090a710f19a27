"""Every node of a large cluster has 16 alerts.

python -m benchmarks.flood [NODES]
"""

import asyncio
import sys
import time

from benchmarks.bench import DEFAULT, figure, open_bench, run
from benchmarks.fleet import alert, servers, webhook
from tests import builders

GPUS, NODES_IN_A_WEBHOOK = 8, 250


def alerts_of(machine):
    links = [alert(machine, gpu) for gpu in range(GPUS)]
    heat = [one | {"labels": one["labels"] | {"alertname": builders.HOT}} for one in links]
    return links + heat


async def send(bench, alerts):
    """As Alertmanager does, it tries again after a 503. Returns how often it had to."""
    body, refusals = webhook(alerts), 0
    async with asyncio.timeout(180):
        while (reply := await bench.post(content=body)).status_code == 503:
            refusals += 1
            await asyncio.sleep(1)
    reply.raise_for_status()
    return refusals


async def main(folder):
    nodes = int(sys.argv[1]) if sys.argv[1:] else 10_000
    async with open_bench(folder, controllers=False) as bench:
        machines = await bench.add(servers(nodes))
        await bench.serve(DEFAULT)
        began, refusals, first = time.monotonic(), 0, []
        for at in range(0, nodes, NODES_IN_A_WEBHOOK):
            part = [one for m in machines[at : at + NODES_IN_A_WEBHOOK] for one in alerts_of(m)]
            first = first or part[: 2 * GPUS]
            refusals += await send(bench, part)
        figure(f"{2 * GPUS * nodes:,} alerts are stored after", time.monotonic() - began, "s")
        figure("webhooks that got 503, and were sent again", refusals)
        resolves = [one | {"status": "resolved"} for one in first]
        figure("refusals of one node's resolves", await send(bench, resolves), at_most=0)
        await bench.until_new_run()
        figure("peak memory", bench.peak_memory, "MB")
        figure("killed in a new run, it answers after", await bench.restart(), "s")
        figure("alerts lost", 2 * GPUS * nodes - await bench.alerts_kept(), at_most=0)


if __name__ == "__main__":
    run(main)
