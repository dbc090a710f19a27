"""A healthy fleet raises nothing, through a week of the things that happen to one."""

import itertools
import json
import random
import subprocess
from collections import defaultdict

import pytest

from nodeward.alert_rules.hosts import host_groups
from nodeward.alert_rules.rules import alert_rules
from nodeward.faults.thresholds import Thresholds

WEEK = 7 * 24 * 60
CARDS = 2


class Fleet:
    """Each series's value by the minute, as Prometheus would scrape it."""

    def __init__(self):
        self.random, self.series = random.Random(1), defaultdict(dict)

    def put(self, minute, metric, labels, value):
        text = ",".join(f'{name}="{label}"' for name, label in labels.items())
        self.series[f"{metric}{{{text}}}"][minute] = value

    def sometimes(self, every):
        return self.random.random() < 1 / every

    def run(self, node, readings, first=0, last=WEEK):
        """One node's life. Its exporter is away for 4 minutes at most, as a reboot takes."""
        pod, sliced, busy, upset, errors = 0, False, True, [], 0
        for minute in range(first, last):
            busy ^= self.sometimes(90)
            errors += self.random.choice([0, 0, 0, 1, 4]) + 3000 * self.sometimes(2000)
            if not upset and self.sometimes(200):
                kind = self.random.choice(["gap", "rollout", "slicing", "boot"])
                pod += kind == "rollout"
                sliced ^= kind == "slicing"
                errors *= kind != "boot"
                upset = {
                    "gap": ["down"] * self.random.randint(1, 3),
                    "rollout": ["no target", "down", "blank"],
                    "slicing": ["no target", "no target", "down"],
                    "boot": ["down", "down", "blank", "blank", "training", "training"],
                }[kind] + ["fine"] * 10
            state = upset.pop(0) if upset else "fine"
            target = {"job": "gpus", "instance": f"{node}:{pod % 3}"}
            self.put(minute, "kube_node_info", {"node": node}, 1)
            if state != "no target":
                self.put(minute, "up", target, int(state != "down"))
            for card in range(CARDS) if state in ("fine", "training") else ():
                for metric, labels, value in readings(self, node, card, sliced, busy, state):
                    self.put(minute, metric, target | labels, errors if value is None else value)

    def inputs(self):
        for name, values in self.series.items():
            words = (values.get(m, "stale" if m - 1 in values else "_") for m in range(WEEK))
            runs = ((word, len(list(same))) for word, same in itertools.groupby(words))
            yield {"series": name, "values": " ".join(itertools.starmap(_run, runs))}


def _run(word, times):
    return f"{word}" if times == 1 else f"_x{times}" if word == "_" else f"{word}x{times - 1}"


def nvidia(fleet, node, card, sliced, busy, state):
    """None stands for a counter of corrected errors. Card 1 sits in a slot of 8 lanes."""
    slot = 8 if card else 16
    readings = {
        "GPU_TEMP": 511 if fleet.sometimes(3000) else 84 if busy else 30,
        # Idle, or held at the power cap.
        "CLOCKS_EVENT_REASONS": 4 if busy else 1,
        # A job's own bug.
        "XID_ERRORS": 0 if busy else 31,
        "ECC_SBE_VOL_TOTAL": None,
        "PCIE_REPLAY_COUNTER": None,
        "NVLINK_ERROR_DL_REPLAY": None,
        "NVLINK_COUNT_EFFECTIVE_BER": 3 * 256 + 15 if busy else 15 * 256 + 255,
        "GET_GPU_RECOVERY_ACTION": 0,
        "FABRIC_MANAGER_STATUS": 2 if state == "training" else 3,
        "PCIE_MAX_LINK_WIDTH": 16,
        "PCIE_LINK_WIDTH": slot if busy or sliced else 1,
    } | ({} if sliced else {"GPU_UTIL": 98 * busy})
    labels = {"Hostname": node, "gpu": card, "UUID": f"{node}-{card}"}
    for instance in [{"GPU_I_ID": 1}, {"GPU_I_ID": 2}] if sliced else [{}]:
        for name, value in readings.items():
            yield f"DCGM_FI_DEV_{name}", labels | instance, value


def amd(_fleet, node, card, sliced, busy, _state):
    parts = 2 if sliced else 1
    for part in range(parts):
        labels = {"hostname": node, "serial_number": f"{node}-{card}"}
        labels |= {"gpu_id": card * parts + part, "gpu_partition_id": part}
        yield "gpu_junction_temperature", labels, 0 if part else 96 if busy else 40
        yield "gpu_ecc_uncorrect_total", labels, 0
        yield "gpu_ecc_correct_xgmi_wafl", labels, None
        yield "pcie_replay_count", labels, None


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_week_of_noise_raises_nothing(promtool, tmp_path):
    fleet = Fleet()
    fleet.run("nvidia", nvidia)
    fleet.run("amd", amd)
    for day in (1, 4):
        fleet.run(f"scaled-{day}", amd if day > 1 else nvidia, day * 1440, day * 1440 + 300)
    # The one real fault shows that the rules were evaluated to the end.
    for minute in range(WEEK - 5, WEEK):
        fleet.put(minute, "DCGM_FI_DEV_GPU_TEMP", {"Hostname": "hot"}, 95)
    fired = 'count_over_time(ALERTS{alertstate="firing", alertname=~"GPU.*"}[8d])'
    check = {
        "expr": f"group by (alertname, Hostname, hostname) ({fired})",
        "eval_time": f"{WEEK - 1}m",
        "exp_samples": [{"labels": '{alertname="GPUTempError", Hostname="hot"}', "value": 1}],
    }
    test = {"interval": "1m", "input_series": list(fleet.inputs()), "promql_expr_test": [check]}
    of_hosts = host_groups(Thresholds(), {})
    of_gpus = [group for group in alert_rules()["groups"] if group["name"] not in of_hosts]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": of_gpus}))
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": [test]}))
    argv = [promtool, "test", "rules", "test.json"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
