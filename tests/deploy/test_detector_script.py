"""The plugin, run by a real shell, with an nvidia-smi that replays a real H200's output."""

import csv
import fcntl
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from nodeward.faults.conditions import read_condition
from nodeward.model.nodes import NodeCondition
from tests.deploy.test_detector_config import FOLDER, PLUGIN

pytestmark = pytest.mark.skipif(
    not (shutil.which("flock") and shutil.which("timeout")), reason="the plugin is for Linux"
)

H200 = Path(__file__).parents[1] / "fixtures" / "nvidia-smi-h200"
FIRST = "GPU-00000000-0000-0000-0000-000000000000"
SECOND = "GPU-11111111-0000-0000-0000-000000000000"
CHECKS = [rule["condition"] for rule in PLUGIN["rules"][:-1]]
NO_HANDLE = "Unable to determine the device handle for GPU1: 0000:00:07.0: "
BROKEN = [("GPUMonitorBroken", "")]


def second_card(text):
    return text.replace(FIRST, SECOND).replace(":00:06.0", ":00:07.0")


class Host:
    """Two cards: the H200 as it was captured, and a copy whose readings a test may alter."""

    def __init__(self, folder):
        self.folder, self.altered, self.replays, self.lines = folder, {}, 0, {}
        (folder / "state").mkdir()
        # Only root may chroot.
        self.program("bin/chroot", 'root=$1 program=$2; shift 2; exec "$root$program" "$@"')
        self.install()

    def program(self, path, body):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh\n{body}\n")
        file.chmod(0o755)

    def answers(self):
        full = (H200 / "q.txt").read_text()
        copy = re.sub(r"(Replays Since Reset +: )0", rf"\g<1>{self.replays}", second_card(full))
        for name, value in self.lines.items():
            copy = re.sub(rf"({name} +: ).*", rf"\g<1>{value}", copy)
        listed = (H200 / "list.txt").read_text()
        yield from {"-q": full + copy, "-L": listed + second_card(listed), "": ""}.items()
        for query, key in (("query-gpu", "uuid"), ("query-remapped-rows", "gpu_uuid")):
            lines = (H200 / f"{query.replace('query-rem', 'rem')}.csv").read_text().splitlines()
            (card,) = csv.DictReader(lines, skipinitialspace=True)
            for field, value in card.items():
                rows = f"{FIRST}, {value}\n{SECOND}, {self.altered.get(field, second_card(value))}"
                yield f"--{query}={key},{field} --format=csv,noheader", f"{rows}\n"

    def install(self, root="host", first="", status=0):
        cases = "".join(f"'{asked}') printf %s '{text}';;\n" for asked, text in self.answers())
        body = f'{first}\ncase "$*" in\n{cases}*) echo Not a valid field; exit 2;;\nesac'
        self.program(f"{root}/usr/bin/nvidia-smi", f"{body}\nexit {status}")

    def signs(self, check, **settings):
        """What it says once a suspicion has been checked again."""
        signs = self.run(check, **settings)
        return self.run(check, **settings) if "must confirm" in self.message else signs

    def run(self, check, **settings):
        done = subprocess.run(
            ["sh", FOLDER / "check-gpus.sh", check],
            env={
                "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
                "HOST_ROOT": f"{self.folder}/host",
                "STATE_DIR": f"{self.folder}/state",
                **settings,
            },
            capture_output=True,
            text=True,
            timeout=20,
            check=False,
        )
        self.message = done.stdout.strip()
        assert len(self.message) <= PLUGIN["pluginConfig"]["max_output_length"]
        self.status = status = {0: "False", 1: "True"}.get(done.returncode, "Unknown")
        signs = read_condition(NodeCondition(check, status, message=self.message))
        self.needs_reboot = any(sign.needs_reboot for sign in signs)
        return [(sign.fault, sign.gpu) for sign in signs]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.mark.parametrize("check", CHECKS)
def test_a_healthy_h200_shows_no_fault(host, check):
    assert (host.signs(check), host.status) == ([], "False")


@pytest.mark.parametrize(
    ("check", "field", "fine", "faulty"),
    [
        ("GPUDoubleBitEccError", "ecc.errors.uncorrected.volatile.total", "[N/A]", "1"),
        ("GPUHighSingleBitEccError", "ecc.errors.corrected.volatile.total", "20000000", "20000001"),
        ("GPUPendingRetiredPages", "remapped_rows.pending", "[Not Supported]", "Yes"),
        ("GPUPendingRetiredPages", "retired_pages.pending", "No", "Yes"),
        ("GPURemappingRowsError", "remapped_rows.failure", "0", "1"),
        ("GPUTempError", "temperature.gpu", "90", "91"),
        ("GPUTempError", "clocks_event_reasons.active", "0x00000000000000A5", "0x0000000000000048"),
        (
            "GPUPowerError",
            "clocks_event_reasons.active",
            "0x000000000000016F",
            "0x0000000000000088",
        ),
    ],
)
def test_a_reading_past_its_limit_is_a_fault_of_that_card(host, check, field, fine, faulty):
    for value, expected in ((fine, []), (faulty, [(check, SECOND)])):
        host.altered[field] = value
        host.install()
        assert host.signs(check) == expected


@pytest.mark.parametrize(
    "value", ["[Unknown Error]", "[GPU requires reset]", "", "verdict=1", "511"]
)
def test_a_reading_that_is_no_number_or_impossible_is_unknown(host, value):
    host.altered["temperature.gpu"] = value
    host.install()
    assert host.signs("GPUTempError") == BROKEN
    assert SECOND in host.message


def test_pcie_replays_count_by_their_rise_and_not_their_total(host):
    rising = [("GPUPCIeError", SECOND)]
    for replays, expected in ((5000, []), (5031, []), (5100, BROKEN), (5200, rising), (3, [])):
        host.replays = replays
        host.install()
        assert host.run("GPUPCIeError") == expected


def test_one_bad_reading_is_no_fault_and_no_health(host):
    for degrees, status in (("95", "Unknown"), ("55", "False"), ("95", "Unknown"), ("95", "True")):
        host.altered["temperature.gpu"] = degrees
        host.install()
        host.run("GPUTempError")
        assert host.status == status


def test_the_last_rule_says_that_the_checks_have_run(host):
    host.run("GPUChecksDone")
    assert host.status == "True"


def test_pcie_replays_that_are_spread_over_a_long_gap_are_no_fault(host):
    (host.folder / "state" / "replays").write_text(f"{SECOND} 1000000000 0\n")
    host.replays = 5000
    host.install()
    assert host.signs("GPUPCIeError") == []


def test_a_corrupt_inforom_is_pinned_on_its_card_and_hides_no_reading(host):
    host.install(first="echo 'WARNING: infoROM is corrupted at gpu 0000:00:07.0'", status=14)
    assert host.signs("GPUInfoROMCorrupted") == [("GPUInfoROMCorrupted", SECOND)]
    assert host.signs("GPUTempError") == []


@pytest.mark.parametrize(
    ("why", "status", "expected"),
    [
        ("GPU is lost.  Reboot the system", 15, [("GPUDeviceLost", "0000:00:07.0")]),
        ("Unknown Error", 0, [("GPUDeviceLost", "0000:00:07.0")]),
        ("Insufficient Permissions", 4, BROKEN),
    ],
)
def test_a_card_with_no_handle_is_lost_or_unknown_but_never_healthy(host, why, status, expected):
    host.install(first=f"echo '{NO_HANDLE}{why}'", status=status)
    assert host.signs("GPUDeviceLost") == expected
    assert host.signs("GPUDoubleBitEccError") == BROKEN


def test_without_a_driver_every_check_is_unknown(host):
    host.install(first=f"echo 'NVIDIA-SMI has failed {'and so on ' * 30}'; exit 9")
    for check in CHECKS:
        host.signs(check)
        assert host.status == "Unknown"


@pytest.mark.parametrize("first", ["exit 0", "exit 1"])
def test_an_nvidia_smi_that_says_nothing_is_unknown(host, first):
    host.install(first=first)
    assert host.signs("GPUDeviceLost") == host.signs("GPUPowerError") == BROKEN


def test_a_hung_nvidia_smi_is_unknown(host):
    host.install(first="exec sleep 60")
    assert host.signs("GPUDeviceLost", SMI_TIMEOUT="0.05") == BROKEN
    assert "no answer" in host.message


def test_the_gpus_are_unresponsive_once_nvidia_smi_has_hung_twice_with_no_answer_between(host):
    def hang():
        host.install(first="exec sleep 60")
        return host.run("GPUUnresponsive", HANG_TIMEOUT="0.05")

    assert hang() == []
    host.install()
    host.run("GPUTempError")
    assert (hang(), hang()) == ([], [("GPUUnresponsive", "")])


@pytest.mark.parametrize(
    ("name", "value", "needs"),
    [
        ("GPU Recovery Action", "Reset", "reset"),
        ("GPU Recovery Action", "Drain and Reset", "reset"),
        ("GPU Recovery Action", "Reboot", "reboot"),
        ("GPU Recovery Action", "Drain P2P", ""),
        ("GPU Current Temp", "[GPU requires reset]", "reset"),
    ],
)
def test_a_pending_recovery_names_its_card_as_the_kernel_log_does(host, name, value, needs):
    host.lines[name] = value
    host.install()
    assert host.signs("GPURecoveryPending") == [("GPUNeedsReset", "0000:00:07")] * bool(needs)
    assert host.needs_reboot == (needs == "reboot")


def test_no_nvidia_smi_is_started_while_an_earlier_one_lives(host):
    with (host.folder / "state" / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert host.signs("GPUDeviceLost") == BROKEN
        assert host.signs("GPUUnresponsive", HANG_TIMEOUT="0.05") == [("GPUUnresponsive", "")]
    assert host.signs("GPUDeviceLost") == []


def test_nvidia_smi_is_found_under_the_gpu_operators_root_and_is_unknown_if_absent(host):
    (host.folder / "host/usr/bin/nvidia-smi").unlink()
    assert host.signs("GPUDeviceLost") == BROKEN
    host.install("host/run/nvidia/driver")
    assert host.signs("GPUDeviceLost") == []
