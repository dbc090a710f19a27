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


def patch_all(bench, machines, at_once):
    return in_parallel(machines, lambda one: bench.patch(one, unschedulable=True), at_once)


async def main(folder):
    async with open_bench(folder) as bench:
        machines = await bench.add(servers(3 * NODES))
        faulty, others, first = (machines[n * NODES : (n + 1) * NODES] for n in range(3))
        fastest = await until_cordoned(bench, first, patch_all(bench, first, 16))
        await bench.serve(ONLY_CORDONS)
        bare = await until_cordoned(bench, others, patch_all(bench, others, 8))
        body = webhook([alert(machine) for machine in faulty])
        ours = await until_cordoned(bench, faulty, bench.webhook(body))
    figure(f"webhook to {NODES:,} nodes cordoned", ours, "s")
    figure("bare patches, 8 at a time", bare, "s")
    figure("ratio", ours / bare, at_most=1.25)
    figure("bare patches, 16 at a time, with no engine watching", fastest, "s")
    figure("ratio", ours / fastest)


if __name__ == "__main__":
    run(main)
