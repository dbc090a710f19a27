"""Draining 100 pods, against bare evictions."""

import asyncio
import time
from statistics import median

from benchmarks.bench import figure, open_bench, run
from benchmarks.fleet import alert, servers
from nodeward.activities.parallel import in_parallel
from tests import builders
from tests.rig import PODS

TIMES, POD_COUNT = 5, 100


async def evict_all(bench, machine):
    async def evict(pod):
        name = pod["metadata"]["name"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        (await bench.api.call("POST", f"{PODS}/{name}/eviction", body)).require()

    await in_parallel(bench.fleet.jobs_on(machine), evict)


async def until_empty(bench, machine, cause):
    await in_parallel(range(POD_COUNT), lambda n: bench.pod(machine, f"{machine.name}-{n}"))
    await asyncio.sleep(1)
    began = time.monotonic()
    await cause()
    async with asyncio.timeout(60):
        while bench.fleet.jobs_on(machine):  # noqa: ASYNC110 - finer than `until`
            await asyncio.sleep(0.005)
    return time.monotonic() - began


async def main(folder):
    async with open_bench(folder) as bench:
        machines = await bench.add(servers(2 * TIMES))
        await bench.serve(builders.spec())
        ours, bare = [], []
        for faulty, other in zip(machines[:TIMES], machines[TIMES:], strict=True):
            ours.append(await until_empty(bench, faulty, lambda m=faulty: bench.fire(alert(m))))
            await bench.released(faulty)
            bare.append(await until_empty(bench, other, lambda m=other: evict_all(bench, m)))
    figure(f"webhook to {POD_COUNT} pods gone, median of {TIMES}", median(ours), "s")
    figure("bare evictions, 16 at a time", median(bare), "s")
    figure("ratio", median(ours) / median(bare), at_most=1.4)


if __name__ == "__main__":
    run(main)
