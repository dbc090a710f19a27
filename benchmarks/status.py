"""`nodeward status` with 200 of 2,000 nodes faulty, against `kubectl get nodes`."""

import time
from statistics import median

from benchmarks.bench import figure, open_bench, run, say
from benchmarks.fleet import alert, servers, webhook
from nodeward.programs.conda import find_programs
from tests import builders
from tests.deploy.tools import Tool

NODES, FAULTY, TIMES = 2000, 200, 7
ONLY_WAITS = builders.spec(budget={"maxHealConcurrency": 0, "maxUnavailable": 0})


async def median_time(command, *arguments):
    took = []
    for _ in range(TIMES):
        began = time.monotonic()
        await command(*arguments)
        took.append(time.monotonic() - began)
    return median(took)


async def main(folder):
    program = (await find_programs(["kubectl"], say))["kubectl"]
    async with open_bench(folder, controllers=False) as bench:
        kubectl = Tool(program, folder, KUBECONFIG=bench.lab.kubernetes.kubeconfig("admin"))
        machines = await bench.add(servers(NODES))
        await bench.serve(ONLY_WAITS)
        await bench.webhook(webhook([alert(machine) for machine in machines[:FAULTY]]))
        await bench.until_judged(FAULTY)
        ours = await median_time(bench.cli, "status")
        theirs = await median_time(kubectl, "get", "nodes")
    figure(f"nodeward status, median of {TIMES}", ours, "s")
    figure("kubectl get nodes", theirs, "s")
    figure("ratio", ours / theirs, at_most=1)


if __name__ == "__main__":
    run(main)
