"""The rehearsal and the report, beside the real engine and a real Prometheus."""

import asyncio
import json
import time

import pytest

from nodeward.app.audit import as_line
from nodeward.model.reasons import Reason
from nodeward.model.records import limit_of
from nodeward.rehearsal.traces.mapping import Mapping
from nodeward.rehearsal.traces.reading import Reading, read_file, read_prometheus
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, alert
from tests.rehearsal.kit import fault, nodeward, run
from tests.rig import API_TOKEN, until

COUNTS = ("incidents", "cordoned", "released", "stillOpen", "reboots", "tickets", "approvalsAsked")


def decisions(lines):
    """With one slot, each decision is caused by the one before, so no load can reorder them."""
    return [
        (line["node"], line["action"], limit_of(Reason(line["reason"], **line["params"])))
        for line in lines
        if line["action"] != "fault-resolved"
    ]


def counts(figures):
    queued = {queue["limit"]: queue["incidents"] for queue in figures["queued"]}
    gpus = [(one["node"], one["gpu"]) for one in figures["worstGpus"]]
    return [figures[key] for key in COUNTS], figures["peakUnavailable"], queued, gpus


async def next_run(rig):
    """Make the coordinator continue as new, as it does when its history is long."""
    coordinator = await rig.workflow()
    before = (await coordinator.describe()).run_id
    await coordinator.cancel()

    async def has_continued():
        return (await coordinator.describe()).run_id != before

    await until(has_continued)


async def test_the_engine_decides_as_the_rehearsal_does_and_reports_the_same(rig):
    policy = {
        "budget": {"maxHealConcurrency": 1, "maxHealNodesPerHour": 3},
        "rules": {
            ECC: {"priority": 90},
            LOST: {"priority": 80},
            NVLINK: {"priority": 70, "approve": ["reboot"]},
        },
    }
    starved, asks, heals, broken = machines = await rig.start(nodes=4, **policy)
    trace = [
        fault(machine.name, kind, gpu="GPU-7" if machine is broken else "")
        for machine, kind in zip(machines, (PCIE, NVLINK, LOST, ECC), strict=True)
    ]
    assume = {"approveTime": "5m", "repairTime": "45m", "runOn": "55m"}
    rehearsed = await asyncio.to_thread(run, trace, assume, **policy)

    await rig.fire(*(alert(f.type, node=f.node, UUID=f.gpu) for f in trace))
    asked = await rig.waits(asks, phase="awaiting-approval")
    await rig.released(heals)
    await next_run(rig)
    await rig.command("approve", asks, approval=asked["approval"]["id"])
    await rig.released(asks)
    await next_run(rig)
    await rig.command("repaired", broken)
    await rig.released(broken, reboots=0)

    foreseen = [json.loads(as_line(entry)) for entry in rehearsed.audit_entries]
    assert decisions(rig.audit) == decisions(foreseen)
    assert [what for what in decisions(foreseen) if what[0] == starved.name][2:] == [
        (starved.name, "held-back", "maxHealConcurrency"),
        (starved.name, "held-back", "maxHealNodesPerHour"),
    ]

    async def report(*flags):
        return json.loads(await asyncio.to_thread(nodeward, "report", "--json", *flags))

    async def lists_every_run():
        found = await report(*engine)
        return found["figures"]["incidents"] == len(trace) and found

    engine = ("--url", rig.url, "--token", API_TOKEN)
    live, logged = (
        await until(lists_every_run),
        await report("--audit-log", rig.folder / "audit.log"),
    )
    expected = counts(rehearsed.totals.figures().model_dump())
    assert expected[0] == [4, 4, 3, 1, 2, 1, 1]
    assert counts(live["figures"]) == counts(logged["figures"]) == expected
    assert live["figures"]["gpuHoursLost"] >= logged["figures"]["gpuHoursLost"] * 0.9 > 0
    assert f"records of {rig.name} begin at" in live["coverage"][0]

    recent = await report(*engine, "--since", "0s")
    assert [one["node"] for one in recent["figures"]["worstNodes"]] == [starved.name]
    assert recent["coverage"] == []
    assert (await rig.http.get(f"{rig.url}/api/v1/report")).status_code == 401
    assert (await rig.call("GET", "report?since=2999-01-01T00:00:00Z")).status_code == 400


@pytest.mark.usefixtures("alerting")
async def test_a_real_prometheus_gives_its_alerts_by_url_and_as_a_saved_reply(rig):
    machine, began = await rig.add_machine(), time.time()
    machine.break_gpu(HOT)
    firing = f'ALERTS{{alertname="{HOT}", Hostname="{machine.name}"}}'
    await until(lambda: rig.prometheus_has(f"count_over_time({firing}[1m]) > 2"))

    url, saved = rig.lab.monitoring.prometheus_url, rig.folder / "alerts.json"
    # Three queries' worth, the last of which has the alert.
    fetched = await asyncio.to_thread(read_prometheus, url, Reading(last=25_000, step=1))
    asked = {"query": "ALERTS", "start": int(began), "end": int(time.time()), "step": 1}
    saved.write_text((await rig.http.get(f"{url}/api/v1/query_range", params=asked)).text)

    one, other = (
        [
            (f.type, f.start, f.gpu)
            for f in Mapping(None, []).apply(trace).faults
            if f.node == machine.name
        ]
        for trace in (fetched, read_file(saved, Reading()))
    )
    assert one == other
    ((kind, start, gpu),) = one
    assert (kind, began < start < time.time(), gpu[:4]) == (HOT, True, "GPU-")
