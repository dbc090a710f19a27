"""The rules, the readings and the dashboards against a real Prometheus and the lab's exporter."""

import json
import re
import time

import pytest
from aiohttp import web

from nodeward.activities.readings import read
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.alert_rules.rule_files import rules_text
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.models import Prometheus
from nodeward.faults.catalog import FAULTS
from nodeward.faults.thresholds import Thresholds
from nodeward.lab.exporter import Exporter
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import answers, loopback_client, monitoring_server
from nodeward.model.nodes import Node
from nodeward.programs.conda import find_programs
from nodeward.programs.process import free_port
from tests.alert_rules.dashboards import panel_queries, variable_queries
from tests.builders import ECC, HOT
from tests.rig import until

WARNING, BLANK = "GPUXIDWarningError", "GPUUnresponsive"
# Each old name, its new name, and what the new unit multiplies the value by.
_RENAMED = {
    "GPU_UTIL": ("GPU_UTIL_RATIO", 0.01),
    "MEM_COPY_UTIL": ("MEMORY_UTIL_RATIO", 0.01),
    "ENC_UTIL": ("ENC_UTIL_RATIO", 0.01),
    "DEC_UTIL": ("DEC_UTIL_RATIO", 0.01),
    "FB_USED": ("FB_USED_BYTES", 2**20),
    "FB_FREE": ("FB_FREE_BYTES", 2**20),
    "BAR1_USED": ("BAR1_USED_BYTES", 2**20),
    "BAR1_TOTAL": ("BAR1_CAPACITY_BYTES", 2**20),
    "GPU_TEMP": ("GPU_TEMP_CELSIUS", 1),
    "MEMORY_TEMP": ("MEMORY_TEMP_CELSIUS", 1),
    "POWER_USAGE": ("BOARD_POWER_WATTS", 1),
    "SM_CLOCK": ("SM_CLOCK_HERTZ", 1e6),
    "MEM_CLOCK": ("MEMORY_CLOCK_HERTZ", 1e6),
    "XID_ERRORS": ("XID_ERROR", 1),
    "RETIRED_SBE": ("PAGE_RETIRED_SBE_TOTAL", 1),
    "RETIRED_DBE": ("PAGE_RETIRED_DBE_TOTAL", 1),
    "RETIRED_PENDING": ("PAGE_RETIRED_PENDING", 1),
    "CORRECTABLE_REMAPPED_ROWS": ("ROW_REMAP_CORRECTABLE_TOTAL", 1),
    "UNCORRECTABLE_REMAPPED_ROWS": ("ROW_REMAP_UNCORRECTABLE_TOTAL", 1),
    "ROW_REMAP_FAILURE": ("ROW_REMAP_FAILED", 1),
    "POWER_VIOLATION": ("GPU_POWER_THROTTLE_SECONDS_TOTAL", 1e-9),
    "THERMAL_VIOLATION": ("GPU_THERMAL_THROTTLE_SECONDS_TOTAL", 1e-9),
    "GR_ENGINE_ACTIVE": ("GR_ENGINE_UTIL_RATIO", 1),
    "SM_ACTIVE": ("SM_UTIL_RATIO", 1),
    "PIPE_TENSOR_ACTIVE": ("TENSOR_UTIL_RATIO", 1),
    "DRAM_ACTIVE": ("DRAM_UTIL_RATIO", 1),
}


def modern(text):
    """As a new exporter writes it, and as a scrape that does not honour labels stores it."""

    def renamed(line):
        name, factor = _RENAMED.get(line[2], (line[2], 1))
        labels = re.sub(r"\b(namespace|pod)=", r"exported_\1=", line[3]).replace("Host", "host")
        own = 'namespace="gpu-operator",pod="nvidia-dcgm-exporter-x"'
        return f"{line[1]}{name}{{{labels},{own}}} {float(line[4]) * factor}"

    return re.sub(r"(DCGM_FI_[A-Z]+_)(\w+)\{(.*)\} (.*)", renamed, text)


class Watch:
    def __init__(self, http):
        self.http, self.machines, self.server = http, {}, None

    async def scrape(self, _):
        texts = ((name, "".join(machine.metrics())) for name, machine in self.machines.items())
        return web.Response(text="".join(modern(t) if n == "new" else t for n, t in texts))

    async def start(self):
        self.server.start()
        await self.server.until_ready(lambda: answers(f"{self.http.base_url}/-/ready"))

    async def query(self, query):
        """On a busy machine a scrape times out, and hides every series until the next."""

        async def failures_while_up():
            found = await self._ask("count_over_time(up[1h]) - sum_over_time(up[1h]) and up == 1")
            return [row["value"][1] for row in found]

        async def undisturbed():
            before, answer = await failures_while_up(), await self._ask(query)
            return before and before == await failures_while_up() and [answer]

        return (await until(undisturbed))[0]

    async def _ask(self, query):
        reply = await self.http.post("/api/v1/query", data={"query": query})
        assert reply.is_success, reply.text
        return reply.json()["data"]["result"]

    async def add(self, *machines):
        self.machines |= {machine.name: machine for machine in machines}
        await self.catch_up()
        return machines

    async def catch_up(self):
        """Until the rules have judged a scrape that began after this call."""
        for series in ("up", "nodeward:node_gpus:expected", "nodeward:gpu:widest_pcie_link"):
            later = f"max(timestamp({series})) > {time.time()}"
            await until(lambda later=later: self.query(later))

    async def alerts(self, machine):
        found = (await self.http.get("/api/v1/alerts")).json()["data"]["alerts"]
        return [a["labels"] for a in found if a["labels"].get("Hostname") == machine.name]

    async def read(self, machine, fault, since):
        inventory = Inventory()
        inventory.put(machine.name, Node(machine.name, "uid"))
        metrics = PrometheusMetrics(Prometheus(url=str(self.http.base_url)), inventory)
        try:
            return await read(metrics, machine.name, [fault], since)
        finally:
            metrics.close()


@pytest.fixture(scope="module")
async def watch(tmp_path_factory):
    folder, port, address = tmp_path_factory.mktemp("watch"), free_port(), free_port()
    program = (await find_programs(["prometheus"], print, pinned=True))["prometheus"]
    config = {
        "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [
            {"job_name": "dcgm", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        ],
    }
    (folder / "rules.yaml").write_text(rules_text(alert_rules(Thresholds(confirmFor="1s"))))
    (file := folder / "prometheus.yml").write_text(json.dumps(config))
    async with loopback_client() as http:
        http.base_url = f"http://127.0.0.1:{address}"
        watch, app = Watch(http), web.Application()
        watch.server = monitoring_server("prometheus", program, file, f"127.0.0.1:{address}")
        app.add_routes([web.get("/metrics", watch.scrape)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            await watch.start()
            busy = (Exporter(every_field=True, pods={0: f"job-{n}"}) for n in ("old", "new"))
            await watch.add(*(Machine(n, gpus=2, exporter=next(busy)) for n in ("old", "new")))
            await watch.catch_up()
            yield watch
        finally:
            watch.server.kill()
            await runner.cleanup()


async def test_each_fault_of_the_lab_fires_its_own_alert_and_no_other(watch):
    machines = await watch.add(*(Machine(fault, gpus=2) for fault in FAULTS))
    for machine in machines:
        machine.break_gpu(machine.name)
    for machine in machines:
        await until(lambda machine=machine: watch.alerts(machine))
    await watch.catch_up()

    for machine in machines:
        # On a busy machine a scrape times out, and the alert pauses until the next.
        alerts = await until(lambda machine=machine: watch.alerts(machine))
        assert {labels["alertname"] for labels in alerts} == {machine.name}
        assert any(labels.get("pci_bus_id") for labels in alerts) or machine.name == BLANK
        assert (await watch.read(machine, machine.name, 0)).shows(machine.name)
        del watch.machines[machine.name]
    assert not await watch.alerts(watch.machines["old"])


async def test_an_amd_gpu_fires_and_is_verified(watch):
    (machine,) = await watch.add(Machine("amd", gpus=2, exporter=Exporter(amd=True)))
    machine.break_gpu(ECC)
    await until(lambda: watch.query(f'ALERTS{{alertname="{ECC}", hostname="amd", gpu="0"}}'))
    await watch.catch_up()
    assert "is 2 on GPU 0" in (await watch.read(machine, ECC, 0)).failed_check([ECC], 2).reason
    machine.repair()
    await watch.catch_up()
    await watch.catch_up()
    assert (await watch.read(machine, ECC, 0)).failed_check([ECC], 2) is None
    del watch.machines["amd"]


async def test_a_sticky_xid_passes_after_a_repair_and_its_recurrence_does_not(watch):
    exporter = Exporter(every_field=True, sticky_xid=True)
    (machine,) = await watch.add(Machine("sticky", gpus=1, exporter=exporter))
    machine.break_gpu(WARNING)
    (first,) = await until(lambda: watch.alerts(machine))
    machine.repair()
    repaired_at = time.time()
    await watch.catch_up()
    assert await watch.query('DCGM_FI_DEV_XID_ERRORS{Hostname="sticky"} == 119')
    assert (await watch.read(machine, WARNING, repaired_at)).failed_check([WARNING], 1) is None

    # Alerts are told apart by the second.
    await until(lambda: time.time() > int(first["seen_at"]) + 1)
    machine.break_gpu(WARNING)

    async def fires_anew():
        return await watch.alerts(machine) not in ([], [first])

    await until(fires_anew)
    assert "Xid 119" in (await watch.read(machine, WARNING, repaired_at)).shows(WARNING)


async def test_a_swapped_gpu_passes_and_fires_nothing(watch):
    (machine,) = await watch.add(Machine("swapped", gpus=2))
    machine.break_gpu(ECC)
    since = time.time()
    await until(lambda: watch.alerts(machine))
    machine.repair()
    machine.exporter.swap_gpu()
    # One sample of the new card proves nothing.
    await watch.catch_up()
    await watch.catch_up()

    readings = await watch.read(machine, ECC, since)
    assert (readings.cards, readings.failed_check([ECC, HOT], 2)) == (2, None)
    assert len({series.gpu for series in readings.series}) == 3
    await watch.catch_up()
    assert not await watch.alerts(machine)


@pytest.mark.parametrize(("dashboard", "gpus"), [("gpus-by-node", 2), ("gpus-by-pod", 1)])
async def test_every_gpu_panel_shows_the_same_from_an_old_and_a_new_exporter(
    watch, dashboard, gpus
):
    old, new = (
        panel_queries(dashboard, node=node, namespace="default", pod=f"job-{node}")
        for node in ("old", "new")
    )
    for (title, one), (_, other) in zip(old, new, strict=True):
        found = [[float(row["value"][1]) for row in await watch.query(q)] for q in (one, other)]
        assert len(found[0]) == gpus, title
        assert found[1] == pytest.approx(found[0]), title


async def test_the_dashboards_offer_the_nodes_and_the_jobs_but_not_the_exporter(watch):
    offered = {
        name: {row["metric"][name] for row in await watch.query(query)}
        for dashboard in ("gpus-by-node", "gpus-by-pod")
        for name, query in variable_queries(dashboard, namespace=".*")
    }
    assert offered.pop("node") >= {"old", "new"}
    assert offered == {"namespace": {"default"}, "pod": {"job-old", "job-new"}}
