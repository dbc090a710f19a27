"""1,000 faulty nodes with open budgets, until every reboot is sent."""

import time
from dataclasses import replace

from benchmarks.bench import figure, open_bench, run, say
from benchmarks.fleet import servers, webhook
from tests import builders

NODES = 1000
OPEN = builders.spec(budget={"maxHealConcurrency": NODES})


async def measure(folder, down_for):
    say(f" Machines that are back after {down_for} s")
    async with open_bench(folder / str(down_for), controllers=False) as bench:
        machines = await bench.add([replace(one, down_for=down_for) for one in servers(NODES)])
        await bench.serve(OPEN)
        body = webhook([builders.alert(builders.LOST, machine) for machine in machines])
        began, before = time.monotonic(), bench.cpu_seconds()
        await bench.webhook(body)
        await bench.until(lambda: all(machine.reboots for machine in machines), within=900)
        figure("webhook to the last reboot", time.monotonic() - began, "s", at_most=60)
        for name, used in bench.cpu_seconds().items():
            figure(f"CPU of {name}", used - before[name], "s")
        figure("peak memory", bench.peak_memory, "MB")


async def main(folder):
    # A real server takes minutes. One that is back at once is verified while others still wait.
    for down_for in (300, 1):
        await measure(folder, down_for)


if __name__ == "__main__":
    run(main)
