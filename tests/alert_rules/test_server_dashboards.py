"""The dashboards of servers and of AMD's GPUs, evaluated by promtool."""

import json
import re
import subprocess

import pytest

from nodeward.faults import amd
from nodeward.faults.catalog import CATALOGUE
from nodeward.faults.hosts import SYMPTOMS
from nodeward.lab import node_exporter
from nodeward.lab.exporter import Exporter
from tests.alert_rules.dashboards import FOLDER, load, panel_queries, variable_queries

# What the lab's exporters do not give.
MORE = """
ALERTS{remediation="nodeward",alertname="NodeFanFailure",alertstate="firing",NODE}
kube_node_status_condition{condition="KernelDeadlock",status="true",NODE}
kube_node_status_condition{condition="Ready",status="unknown",NODE}
node_boot_time_seconds{NODE}
DCGM_FI_DEV_GPU_TEMP{gpu="0",NODE}
DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS{NODE}
DCGM_FI_IMEX_DAEMON_STATUS{NODE}
smartctl_device_smart_status{NODE}
node_md_disks{NODE}
node_edac_correctable_errors_total{NODE}
node_interrupts_total{type="MCE",NODE}
ipmi_sensor_state{type="Fan",NODE}
node_hwmon_fan_rpm{NODE}
node_hwmon_in_volts{NODE}
node_infiniband_symbol_error_total{NODE}
node_infiniband_port_errors_received_total{NODE}
node_infiniband_link_error_recovery_total{NODE}
node_infiniband_local_link_integrity_errors_total{NODE}
gpu_gfx_activity{NODE}
amd_gpu_used_vram{NODE}
gpu_package_power{NODE}
gpu_edge_temperature{NODE}
gpu_ecc_uncorrect_xgmi_wafl{NODE}
"""
DASHBOARDS = ("servers", "amd-gpus")


def series_of(node, labels):
    lines = [*node_exporter.scrape(node, {}), *Exporter(amd=True).scrape(node, 1, "boot", {})]
    text = "\n".join(line.rpartition(" ")[0] for line in lines) + MORE
    for given in (f'hostname="{node}"', f'node="{node}"'):
        text = text.replace(given, "NODE")
    return text.replace("NODE", labels.format(node)).splitlines()


@pytest.mark.parametrize(
    "labels", ['node="{}",instance="10.0.0.1:9100"', 'hostname="{}"', 'instance="{}:9100"']
)
def test_every_panel_shows_the_chosen_node_and_no_other(labels, promtool, tmp_path):
    expected = {
        query: ["a"] for name in DASHBOARDS for _, query in panel_queries(name, node="a")
    } | {query: ["a", "ab"] for name in DASHBOARDS for _, query in variable_queries(name)}
    test = {
        "interval": "15s",
        "input_series": [
            {"series": series, "values": "1x8"}
            for node in ("a", "ab")
            for series in series_of(node, labels)
        ],
        "promql_expr_test": [
            {
                "expr": f"group by (node) ({query})",
                "eval_time": "2m",
                "exp_samples": [{"labels": f'{{node="{node}"}}', "value": 1} for node in nodes],
            }
            for query, nodes in expected.items()
        ],
    }
    (file := tmp_path / "test.json").write_text(json.dumps({"tests": [test]}))
    done = subprocess.run(
        [promtool, "test", "rules", file], capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stdout + done.stderr


def test_every_reading_that_a_rule_uses_has_a_panel():
    servers, amd_gpus = (json.dumps(load(name)) for name in DASHBOARDS)
    of_servers = {symptom.metric for each in SYMPTOMS.values() for symptom in each}
    of_amd = {symptom.metrics[0] for each in amd.SYMPTOMS.values() for symptom in each}
    assert [name for name in of_servers if name not in servers] == []
    assert [name for name in of_amd if name not in amd_gpus] == []


def test_every_fault_type_has_a_panel_that_names_it():
    panels = (panel for file in FOLDER.glob("*.json") for panel in load(file.stem)["panels"])
    lists = (re.search(r"Shows (.*)\.$", panel.get("description", "")) for panel in panels)
    assert {fault for found in lists if found for fault in found[1].split(", ")} == {*CATALOGUE}
