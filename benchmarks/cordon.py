"""One cordon, against `kubectl cordon`."""

import asyncio
import time
from statistics import median

from benchmarks.bench import ONLY_CORDONS, figure, open_bench, run, say
from benchmarks.fleet import alert, servers
from nodeward.programs.conda import find_programs
from tests.deploy.tools import Tool

TIMES = 30


async def until_cordoned(bench, machine, cause):
    """From the start of `cause` until a watch on the API server shows the cordon."""
    await asyncio.sleep(0.2)
    began = time.time()
    await cause
    await bench.until(lambda: machine.cordoned)
    return (machine.cordons[0] - began) * 1000


async def main(folder):
    program = (await find_programs(["kubectl"], say))["kubectl"]
    async with open_bench(folder) as bench:
        kubectl = Tool(program, folder, KUBECONFIG=bench.lab.kubernetes.kubeconfig("admin"))
        machines = await bench.add(servers(2 * TIMES))
        await bench.serve(ONLY_CORDONS)
        ours, theirs = [], []
        for faulty, other in zip(machines[:TIMES], machines[TIMES:], strict=True):
            ours.append(await until_cordoned(bench, faulty, bench.fire(alert(faulty))))
            theirs.append(await until_cordoned(bench, other, kubectl("cordon", other.name)))
    figure(f"webhook to cordon, median of {TIMES}", median(ours), "ms")
    figure("kubectl cordon", median(theirs), "ms")
    figure("ratio", median(ours) / median(theirs), at_most=0.6)


if __name__ == "__main__":
    run(main)
