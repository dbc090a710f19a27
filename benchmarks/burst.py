"""Cordoning 1,000 nodes, against bare patches."""

import time

from benchmarks.bench import ONLY_CORDONS, figure, open_bench, run
from benchmarks.fleet import alert, servers, webhook
from nodeward.activities.parallel import in_parallel

NODES = 1000


async def until_cordoned(bench, machines, cause):
    began = time.time()
    await cause
    await bench.until(lambda: all(machine.cordoned for machine in machines), within=120)
    return max(machine.cordons[0] for machine in machines) - began


async def main(folder):
    async with open_bench(folder) as bench:
        machines = await bench.add(servers(2 * NODES))
        faulty, others = machines[:NODES], machines[NODES:]
        # The engine is not running yet, so these patches do not pay for its watch.
        patches = in_parallel(others, lambda machine: bench.patch(machine, unschedulable=True))
        bare = await until_cordoned(bench, others, patches)
        await bench.serve(ONLY_CORDONS)
        body = webhook([alert(machine) for machine in faulty])
        ours = await until_cordoned(bench, faulty, bench.webhook(body))
    figure(f"webhook to {NODES:,} nodes cordoned", ours, "s")
    figure("bare patches, 16 at a time", bare, "s")
    figure("ratio", ours / bare, at_most=1.25)


if __name__ == "__main__":
    run(main)
