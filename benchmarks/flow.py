"""Webhooks come without a break, while the coordinator goes through several runs."""

import asyncio
import itertools
import time
from statistics import median

from benchmarks.bench import DEFAULT, figure, open_bench, run
from benchmarks.fleet import alert, servers, webhook

RUNS, SENDERS = 10, 4


async def main(folder):
    async with open_bench(folder, controllers=False) as bench:
        machines = await bench.add(servers(20))
        await bench.serve(DEFAULT | {"dryRun": True})
        coordinator, numbers = await bench.workflow(), itertools.count()
        took, refused, runs = [], [], set()

        async def send():
            while len(runs) <= RUNS:
                one = alert(machines[(number := next(numbers)) % len(machines)])
                one["labels"]["gpu"] = one["fingerprint"] = str(number)
                began = time.monotonic()
                try:
                    await bench.webhook(webhook([one]))
                except Exception as error:  # noqa: BLE001 - any refusal counts
                    refused.append(error)
                took.append(time.monotonic() - began)

        async def count_runs():
            while len(runs) <= RUNS:
                runs.add((await coordinator.describe()).run_id)
                await asyncio.sleep(0.5)

        await asyncio.gather(count_runs(), *(send() for _ in range(SENDERS)))
        figure(f"a webhook's answer, median of {len(took):,}", median(took) * 1000, "ms")
        figure("the slowest", max(took), "s", at_most=2)
        figure("webhooks refused", len(refused), at_most=0)


if __name__ == "__main__":
    run(main)
