"""A week of a healthy fleet's noise raises no fault of a server's other parts."""

import json
import random
import subprocess
from collections import defaultdict
from itertools import groupby

import pytest

from tests.alert_rules.test_host_rules import G25, G200, G400, host_rules

WEEK = 7 * 24 * 60
# Minutes between two scrapes, and between two evaluations. `confirmFor` is scaled to match.
STEP = 4


class Server:
    def __init__(self, seed, labels):
        self._random, self._labels = random.Random(seed), labels
        self._booted, self._silent_until, self._restarts = -10_000, 0, 0
        self._model, self._cards, self._shift, self._downs, self._corrected = "large", 3, 0, 40, 900
        self._pod = 0

    def _about_every(self, hours):
        return self._random.random() < STEP / (hours * 60)

    def scrape(self, minute):
        """The value of each series."""
        self._live(minute)
        if minute < self._silent_until or self._about_every(5):
            return {}
        found = {}
        for metric, labels, value in self._readings(minute):
            is_wrong = minute % (50 * STEP) == 0 and self._about_every(1) and "info" not in metric
            own = {**self._labels, "pod": f"exporter-{self._restarts}", **labels}
            name = metric + "{" + ",".join(f'{k}="{v}"' for k, v in own.items()) + "}"
            found[name] = self._random.choice([0, 1, 2, 4, 2**32 - 1]) if is_wrong else value
        return found

    def _live(self, minute):
        if self._about_every(40):
            self._restarts, self._silent_until = self._restarts + 1, minute + STEP
        if self._about_every(3):
            self._pod = 0 if self._pod else minute
        is_scaled = self._about_every(80)
        if is_scaled:
            self._model, self._cards = ("small", 2) if self._cards == 3 else ("large", 3)
        if is_scaled or self._about_every(20):
            self._booted = self._silent_until = minute + self._random.choice([6, 20, 200])
            self._shift, self._corrected, self._pod = self._random.randrange(2), 0, 0
        self._downs += 0 <= minute - self._booted < 8 or self._about_every(30)
        self._corrected += 5000 * self._about_every(30) + self._about_every(1)

    def _readings(self, minute):
        linked, checking = minute - self._booted > 6, minute % 3000 < 200
        yield "node_boot_time_seconds", {}, self._booted * 60
        yield "node_dmi_info", {"product_name": self._model}, 1
        cards = [("MT4129", linked, G400)] * (self._cards - 1) + [("MT4129", linked, G200)]
        cards += [("MT4129", False, G400), ("MT4127", minute % 2000 > 100 or self._shift, G25)]
        cards = cards[self._shift :] + cards[: self._shift]
        cards += [("MT4126", minute - self._pod < 60, G400)] * bool(self._pod)
        for number, (kind, is_up, rate) in enumerate(cards):
            port = {"device": f"mlx5_{number}", "port": 1}
            yield "node_infiniband_info", {"device": port["device"], "hca_type": kind}, 1
            yield "node_infiniband_state_id", port, 4 if is_up else 1
            yield "node_infiniband_rate_bytes_per_second", port, rate if is_up else 1.25e9
            yield "node_infiniband_link_downed_total", port, self._downs
            yield "node_infiniband_symbol_error_total", port, self._downs * 3
        mounts = {"/": 0, "/opt/image": 1, "/usr": int(minute % 1500 > 20)}
        if self._pod:
            mounts[f"/var/lib/kubelet/pods/{self._pod}/volumes/v"] = int(minute - self._pod > 20)
        for at, value in mounts.items():
            yield (
                "node_filesystem_readonly",
                {"device": at, "mountpoint": at, "fstype": "xfs"},
                value,
            )
        yield "node_edac_uncorrectable_errors_total", {"controller": 0}, 3 * (self._booted < 0)
        yield "node_edac_correctable_errors_total", {"controller": 0}, self._corrected
        yield "node_md_disks", {"device": "md0", "state": "active"}, 2
        yield "node_md_disks_required", {"device": "md0"}, 2
        yield "node_md_state", {"device": "md0", "state": "check"}, int(checking)
        yield "smartctl_device_critical_warning", {"device": "nvme0"}, 2 * checking
        yield "smartctl_device_smart_status", {"device": "nvme0"}, int(not checking)
        yield "ipmi_fan_speed_state", {"name": "FAN1"}, 0
        yield "ipmi_fan_speed_state", {"name": "FAN9"}, 2
        yield "ipmi_sensor_state", {"name": "PS6", "type": "Power Supply"}, 2


def series_of(server):
    values = defaultdict(dict)
    for step in range(WEEK // STEP):
        for name, value in server.scrape(step * STEP).items():
            values[name] |= {step: value, step + 1: "stale"}
    for name, known in values.items():
        runs = groupby(known.get(step, "_") for step in range(max(known) + 1))
        text = " ".join(_run(value, len([*run])) for value, run in runs)
        yield {"series": name, "values": text}


def _run(value, length):
    if length == 1:
        return str(value)
    return f"_x{length}" if value == "_" else f"{value}+0x{length - 1}"


@pytest.mark.slow
def test_nothing_fires(promtool, tmp_path):
    names = [{"instance": "a:9100"}, {"instance": "b:9100", "node": "b"}]
    series = [one for seed, labels in enumerate(names) for one in series_of(Server(seed, labels))]
    fired = 'count_over_time(ALERTS{alertstate="firing"}[7d])'
    check = {"expr": fired, "eval_time": "7d", "exp_samples": []}
    test = {"interval": f"{STEP}m", "input_series": series, "promql_expr_test": [check]}
    tests = {"rule_files": ["rules.json"], "evaluation_interval": f"{STEP}m", "tests": [test]}
    (tmp_path / "rules.json").write_text(json.dumps(host_rules(confirmFor="5m")))
    (tmp_path / "test.json").write_text(json.dumps(tests))
    argv = [promtool, "test", "rules", "test.json"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stdout + done.stderr
