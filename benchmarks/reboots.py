"""1,000 faulty nodes with open budgets, until every reboot is sent."""

import time

from benchmarks.bench import figure, open_bench, run
from benchmarks.fleet import servers, webhook
from tests import builders

NODES = 1000
OPEN = builders.spec(budget={"maxHealConcurrency": NODES})


async def main(folder):
    async with open_bench(folder, controllers=False) as bench:
        machines = await bench.add(servers(NODES))
        await bench.serve(OPEN)
        body = webhook([builders.alert(builders.LOST, machine) for machine in machines])
        began, before = time.monotonic(), bench.cpu_seconds()
        await bench.webhook(body)
        await bench.until(lambda: all(machine.reboots for machine in machines), within=900)
        figure("webhook to the last reboot", time.monotonic() - began, "s", at_most=60)
        for name, used in bench.cpu_seconds().items():
            figure(f"CPU of {name}", used - before[name], "s")
        figure("peak memory", bench.peak_memory, "MB")


if __name__ == "__main__":
    run(main)
