"""Every node is faulty at once, and the alerts are resent 30 times.

python -m benchmarks.storm [NODES ...]
"""

import asyncio
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager
from statistics import median

from temporalio.api.enums.v1 import TimeoutType, WorkflowTaskFailedCause

from benchmarks.bench import DEFAULT, figure, growth, open_bench, run, say
from benchmarks.fleet import alert, servers, webhook
from nodeward import names
from nodeward.activities.history_limits import most_events

REPEATS = 30
# No breaker and no maxUnavailable. The budgets for heals are the default ones.
PERMISSIVE = DEFAULT | {
    "breaker": {"maxFaulted": "100%"},
    "nodeHealingPolicy": {"maxUnavailable": "100%"},
}


@asynccontextmanager
async def asking_for_status(bench):
    """Gives the seconds that each answer took. A refusal is asked again, on the same clock."""
    took = []

    async def ask():
        while True:
            began = time.monotonic()
            while not (reply := await bench.call("GET", "status?limit=200")).is_success:
                say(f"    status was refused: {reply.text}")
            took.append(time.monotonic() - began)
            await asyncio.sleep(1)

    async with asyncio.TaskGroup() as group:
        asking = group.create_task(ask())
        yield took
        asking.cancel()


async def storm(bench, machines, policy, spec):
    say(f" {len(machines):,} nodes, {policy} policy")
    await bench.serve(spec, cluster=policy)
    body = webhook([alert(machine) for machine in machines])
    began = time.monotonic()
    async with asking_for_status(bench) as at_first:
        await bench.webhook(body)
        if spec is PERMISSIVE:
            await bench.until(lambda: all(machine.cordons for machine in machines), within=600)
        status = await bench.until_judged(len(machines))
    judged = time.monotonic() - began
    async with asking_for_status(bench) as later:
        for _ in range(REPEATS):
            await bench.webhook(body)
    async with asking_for_status(bench) as at_rest:
        await bench.until(lambda: len(at_rest) >= 5, within=90)
    carried = await bench.until_new_run()
    memory, runs = bench.peak_memory, await bench.runs()
    events = [event for events in runs for event in events]

    outcome = "the breaker has tripped" if status["pools"][0]["breaker"] else "no breaker trips"
    figure(f"all judged, and {outcome}", judged, "s")
    figure("nodes cordoned", sum(machine.cordoned for machine in machines))
    for when, took in (("meanwhile", at_first), ("during the repeats", later), ("after", at_rest)):
        figure(f"status {when}, median of {len(took)}", median(took), "s", at_most=1)
        figure(f"status {when}, the slowest", max(took), "s", at_most=1)
    figure("peak memory", memory, "MB", at_most=400)
    figure(f"state carried into run {len(runs)}", carried / 1e6, "MB", at_most=2)
    figure("the longest history", max(sum(e.ByteSize() for e in run) for run in runs) / 1e6, "MB")
    mishaps = Counter(filter(None, map(mishap, events)))
    figure("workflow tasks that failed or timed out", mishaps.total(), at_most=0)
    for cause, count in mishaps.items():
        say(f"    {count} {cause}")
    await fill_the_history(bench, carried)
    figure("killed at a run's end, it answers after", await bench.restart(), "s", at_most=10)
    figure("alerts lost", len(machines) - await bench.alerts_kept(), at_most=0)
    return {f"{policy}: time": judged, f"{policy}: memory": memory}


async def fill_the_history(bench, carried):
    """Stop just short of the next run, where a new worker has the most to replay."""
    coordinator = await bench.workflow()
    while True:
        run = (await coordinator.describe()).raw_info
        # The carried state is compressed, and is a third larger as text.
        is_long = run.history_length > most_events(carried * 4 // 3) - 50
        if is_long or run.history_size_bytes > 3_900_000:
            return
        await coordinator.signal(names.FLEET_CHANGED)
        await coordinator.query(names.RECORDS)


def mishap(event):
    if event.HasField("workflow_task_failed_event_attributes"):
        return WorkflowTaskFailedCause.Name(event.workflow_task_failed_event_attributes.cause)
    if event.HasField("workflow_task_timed_out_event_attributes"):
        return TimeoutType.Name(event.workflow_task_timed_out_event_attributes.timeout_type)
    return ""


async def measure(folder, nodes):
    async with open_bench(folder / str(nodes), controllers=False) as bench:
        machines = await bench.add(servers(nodes))
        figures = await storm(bench, machines, "default", DEFAULT)
        return figures | await storm(bench, machines, "permissive", PERMISSIVE)


async def main(folder):
    sizes = [*map(int, sys.argv[1:])] or [1000, 10_000]
    growth(sizes, [await measure(folder, nodes) for nodes in sizes])


if __name__ == "__main__":
    run(main)
