"""How long a real Prometheus takes to evaluate the alert rules for 10,000 GPUs.

python -m benchmarks.rules [--nodes 1250] [--minutes 11]

The longest window of raw samples is 30 minutes, so `--minutes 35` measures with every one full.
"""

import argparse
import asyncio
import json
import time
from collections import defaultdict
from statistics import median

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from benchmarks.bench import figure, run, say
from nodeward.alert_rules.rules import alert_rules
from nodeward.lab.exporter import Exporter
from nodeward.lab.monitoring import answers, loopback_client, monitoring_server
from nodeward.policies.matching.heartbeat import HEARTBEAT
from nodeward.programs.conda import find_programs
from nodeward.programs.process import free_port

# The Prometheus Operator's default, for both scrapes and rules. Some groups set a longer one.
INTERVAL, GPUS = 30, 8
# Before these are over, the rules do not yet remember every part.
WARM_UP = 13 * INTERVAL
PORT_COUNTERS = (
    "link_downed",
    "symbol_error",
    "port_errors_received",
    "link_error_recovery",
    "local_link_integrity_errors",
)


def host_series():
    """What the rules read of a server's node_exporter, smartctl_exporter and ipmi_exporter."""
    yield "node_boot_time_seconds 1e9"
    yield 'node_dmi_info{product_name="server"} 1'
    yield 'problem_counter{reason="KernelOops"} 0'
    for n in range(8):
        port = f'device="mlx5_{n}",port="1"'
        yield f'node_infiniband_info{{device="mlx5_{n}",hca_type="MT4129"}} 1'
        yield f"node_infiniband_state_id{{{port}}} 4"
        yield f"node_infiniband_rate_bytes_per_second{{{port}}} 5e10"
        yield from (f"node_infiniband_{name}_total{{{port}}} 0" for name in PORT_COUNTERS)
        yield f'smartctl_device_smart_status{{device="nvme{n}"}} 1'
        yield f'smartctl_device_critical_warning{{device="nvme{n}"}} 0'
        yield f'node_edac_correctable_errors_total{{controller="{n}"}} 0'
        yield f'node_edac_uncorrectable_errors_total{{controller="{n}"}} 0'
    for n, kind in enumerate(["ext4", "xfs", "vfat", *["tmpfs"] * 5]):
        yield f'node_filesystem_readonly{{device="d{n}",fstype="{kind}",mountpoint="/m{n}"}} 0'
    for n in range(12):
        yield f'ipmi_fan_speed_state{{id="{n}",name="FAN{n}"}} 0'
    for n in range(6):
        yield f'ipmi_sensor_state{{id="{20 + n}",name="PSU{n}",type="Power Supply"}} 0'
    yield 'node_md_disks{device="md0",state="active"} 2'
    yield 'node_md_disks{device="md0",state="failed"} 0'
    yield 'node_md_disks_required{device="md0"} 2'


def pages_of(nodes):
    """Every field of the shipped counters file, and a job on each GPU."""
    host, pages = "".join(f"{line}\n" for line in host_series()).encode(), {}
    for node in (f"node-{number}" for number in range(nodes)):
        exporter = Exporter(every_field=True, pods=dict.fromkeys(range(GPUS), f"job-on-{node}"))
        pages[f"/gpus/{node}"] = "".join(exporter.scrape(node, GPUS, "boot", {})).encode()
        pages[f"/host/{node}"] = host
    return pages


def config_for(pages, port):
    def target(path):
        _, job, node = path.split("/")
        labels = {"__metrics_path__": path, "job": job, "instance": f"{node}:{job}", "node": node}
        return {"targets": [f"127.0.0.1:{port}"], "labels": labels}

    return {
        "global": {"scrape_interval": f"{INTERVAL}s", "evaluation_interval": f"{INTERVAL}s"},
        "rule_files": ["rules.json"],
        "scrape_configs": [{"job_name": "fleet", "static_configs": [*map(target, pages)]}],
    }


async def watch(http, seconds):
    """The share of its interval that each group and each rule took, in each evaluation."""
    groups, rules = defaultdict(list), defaultdict(list)
    # An evaluation from the warm-up may have had only a part of the series.
    earlier = (await http.get("rules")).json()["data"]["groups"]
    seen = {(group["name"], group["lastEvaluation"]) for group in earlier}
    for _ in range(round(seconds / 5)):
        await asyncio.sleep(5)
        for group in (await http.get("rules")).json()["data"]["groups"]:
            if (turn := (group["name"], group["lastEvaluation"])) in seen:
                continue
            seen.add(turn)
            percent = 100 / group["interval"]
            groups[group["name"], group["interval"]].append(group["evaluationTime"] * percent)
            for number, rule in enumerate(group["rules"]):
                if error := rule.get("lastError"):
                    raise AssertionError(f"{rule['name']}: {error}")
                rules[rule["name"], group["name"], number].append(rule["evaluationTime"] * percent)
    return groups, rules


async def count(http, selector):
    reply = await http.get("query", params={"query": f"count({selector}) or vector(0)"})
    return int(reply.json()["data"]["result"][0]["value"][1])


async def cpu_used(http):
    """Prometheus's CPU seconds so far, and the time."""
    page = (await http.get(http.base_url.join("/metrics"))).text
    seconds = page.partition("\nprocess_cpu_seconds_total ")[2].split()[0]
    return float(seconds), time.monotonic()


def percent_of_a_core(start, end):
    return 100 * (end[0] - start[0]) / (end[1] - start[1])


async def scrapes_alone(http, folder):
    (folder / "rules.json").write_text('{"groups": []}')
    (await http.post(http.base_url.join("/-/reload"), timeout=60)).raise_for_status()
    start = await cpu_used(http)
    await asyncio.sleep(3 * INTERVAL)
    return percent_of_a_core(start, await cpu_used(http))


async def main(folder):
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, default=1250)
    parser.add_argument("--minutes", type=float, default=11)
    asked = parser.parse_args()
    program = (await find_programs(["prometheus"], say, pinned=True))["prometheus"]
    pages, address = pages_of(asked.nodes), f"127.0.0.1:{free_port()}"

    async def answer(request):
        return web.Response(body=pages[request.path], content_type="text/plain")

    async with RawTestServer(answer) as server, loopback_client() as http:
        (folder / "rules.json").write_text(json.dumps(alert_rules()))
        (file := folder / "config.json").write_text(json.dumps(config_for(pages, server.port)))
        reloads, http.base_url = "--web.enable-lifecycle", f"http://{address}/api/v1/"
        prometheus = monitoring_server("prometheus", program, file, address, reloads)
        prometheus.start()
        try:
            await prometheus.until_ready(lambda: answers(f"http://{address}/-/ready"))
            await asyncio.sleep(WARM_UP)
            start = await cpu_used(http)
            groups, rules = await watch(http, max(asked.minutes * 60 - WARM_UP, 9 * INTERVAL))
            cpu = percent_of_a_core(start, await cpu_used(http))
            gpus = await count(http, "DCGM_FI_DEV_GPU_TEMP")
            raised = await count(http, f'ALERTS{{alertname!="{HEARTBEAT}"}}')
            cpu -= await scrapes_alone(http, folder)
        finally:
            prometheus.kill()
    series = sum(page.count(b"\n") for page in pages.values())
    say(
        f" {asked.nodes:,} nodes, {series:,} series, {len(rules)} rules, scraped every {INTERVAL} s"
    )
    figure("GPUs that were scraped", gpus, at_least=asked.nodes * GPUS)
    figure("alerts on this healthy fleet", raised, at_most=0)
    total = sum(map(median, groups.values()))
    figure(
        "share of its interval, for the slowest group",
        max(map(median, groups.values())),
        "%",
        at_most=20,
    )
    figure("the same, summed over the groups", total, "%", at_most=20)
    # Other work on the machine stretches the times above, and hardly this.
    figure("CPU that the rules add, as a share of one core", cpu, "%")
    for (name, every), shares in groups.items():
        figure(f"  {name}, every {every} s, median of {len(shares)}", median(shares), "%")
    say(" The rules that cost most")
    for key in sorted(rules, key=lambda key: -median(rules[key]))[:10]:
        figure(f"{key[0]}, rule {key[2] + 1} of its group", median(rules[key]), "%")


if __name__ == "__main__":
    run(main)
