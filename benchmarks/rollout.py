"""A rollout reboots 1,000 nodes, 50 at a time. The machines take no time, so it is the engine's."""

import asyncio
import time

from benchmarks.bench import figure, open_bench, run
from benchmarks.fleet import servers
from tests import builders

NODES, AT_ONCE = 1000, 50


def most_at_once(machines):
    spans = [(machine.cordons[0], machine.uncordons[0]) for machine in machines]
    return max(sum(start <= at < end for start, end in spans) for at, _ in spans)


async def main(folder):
    async with open_bench(folder, controllers=False) as bench:
        machines = await bench.add(servers(NODES))
        await bench.serve(builders.spec(verify={"stableFor": "0s"}))
        asked = {
            "name": "kernel",
            "selector": "pool=gpu",
            "maxUnavailable": AT_ONCE,
            "racksAtOnce": NODES,
        }
        began = time.monotonic()
        plan = (await bench.call("POST", "rollouts/plan", asked)).raise_for_status().json()
        figure("the plan, with every node's jobs", time.monotonic() - began, "s")
        began = time.monotonic()
        started = await bench.call("POST", "rollouts/start", asked | {"racks": plan["racks"]})
        started.raise_for_status()
        view = {"phase": "running"}
        while view["phase"] == "running":
            await asyncio.sleep(2)
            view = (await bench.call("GET", "rollouts/kernel")).raise_for_status().json()
        took = time.monotonic() - began
        if len(view["done"]) != NODES or any(len(m.reboots) != 1 for m in machines):
            raise AssertionError(f"not every node was rebooted once: {view['counts']}")
        figure("from the start to the last release", took, "s")
        figure("for each node", took / NODES, "s", at_most=1)
        figure("cordoned at once, the most", most_at_once(machines), at_most=AT_ONCE)
        figure("peak memory", bench.peak_memory, "MB")


if __name__ == "__main__":
    run(main)
