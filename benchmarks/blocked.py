"""A drain of 500 pods that a disruption budget blocks: its calls, and how soon it goes on."""

import asyncio
import time
from datetime import datetime

from benchmarks.bench import figure, open_bench, run
from benchmarks.fleet import alert, servers
from nodeward.activities.parallel import in_parallel
from tests import builders
from tests.chaos.judge import read_audit
from tests.rig import BUDGETS

POD_COUNT, WATCHED_FOR = 500, 60


def calls(bench, since, until):
    """Every request of the engine in the API server's audit log. A watch has two lines."""
    return len(
        {
            line["auditID"]
            for line in read_audit(bench.lab.folder / "audit.log")
            if since <= datetime.fromisoformat(line["requestReceivedTimestamp"]).timestamp() < until
        }
    )


async def main(folder):
    async with open_bench(folder, audit_reads=True) as bench:
        (machine,) = await bench.add(servers(1))
        await bench.serve(builders.spec(timeouts={"drain": "1h"}))
        labels = {"tier": "db"}
        await in_parallel(range(POD_COUNT), lambda n: bench.pod(machine, f"{n}", labels=labels))
        spec = {"minAvailable": POD_COUNT, "selector": {"matchLabels": labels}}
        await bench.create(BUDGETS, {"metadata": {"name": "keep"}, "spec": spec})
        fired = time.time()
        await bench.fire(alert(machine))
        await bench.waits(machine, "PodDisruptionBudget keep")
        blocked = time.time()
        await asyncio.sleep(WATCHED_FOR)
        freed = time.time()
        one_more = {"spec": {"minAvailable": POD_COUNT - 1}}
        (await bench.api.call("PATCH", f"{BUDGETS}/keep", one_more)).require()
        await bench.until(lambda: len(bench.fleet.jobs_on(machine)) < POD_COUNT)
        took = time.time() - freed
        first, later = calls(bench, fired, blocked), calls(bench, blocked, freed)
    figure("calls until it is blocked", first)
    figure("calls an hour after that", later * 3600 / (freed - blocked), at_most=10_000)
    figure("from the budget's change to a pod gone", took, "s", at_most=5)


if __name__ == "__main__":
    run(main)
