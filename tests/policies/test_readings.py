"""What readings prove."""

import csv
from pathlib import Path

import pytest

from nodeward.policies.readings import Readings, Series
from tests.builders import ECC, HOT, LOST, PCIE

BOOT, NOW = 1000.0, 1100.0
H200 = Path(__file__).parents[1] / "fixtures/nvidia-smi-h200"


def series(field, *samples, gpu="GPU-0"):
    """Each sample is (time, value), or a value that was read just now."""
    timed = [sample if isinstance(sample, tuple) else (NOW, sample) for sample in samples]
    return Series(f"DCGM_FI_DEV_{field}", gpu, timed)


def doubt(fault, *found, cards=1, rebooted=True, seen_as_xid=()):
    doubted = Readings(found, BOOT, NOW, rebooted, found).doubt([fault], cards, seen_as_xid)
    return doubted.reason if doubted else ""


COOL = series("GPU_TEMP", 40)


@pytest.mark.parametrize(
    ("fault", "found", "complaint"),
    [
        (LOST, [], "no fresh"),
        (LOST, [series("GPU_TEMP", (BOOT - 1, 40))], "no fresh"),
        (LOST, [COOL], ""),
        (LOST, [series("GPU_TEMP_CELSIUS", 40)], ""),
        (LOST, [COOL, series("XID_ERRORS", 79)], "Xid 79"),
        (LOST, [COOL, series("XID_ERRORS", (BOOT - 1, 79))], ""),
        (LOST, [COOL, series("XID_ERRORS", 13)], ""),
        (HOT, [series("GPU_TEMP", 95)], "is 95"),
        (HOT, [COOL, series("CLOCKS_EVENT_REASONS", 64 + 4)], "is 68"),
        (HOT, [COOL, series("CLOCKS_EVENT_REASONS", 4)], ""),
        (ECC, [COOL], "lacks fresh DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"),
        (ECC, [COOL, series("ECC_DBE_VOL_TOTAL", 0)], ""),
        (ECC, [COOL, series("ECC_DBE_VOL_TOTAL", 0, gpu="GPU-1")], "lacks fresh"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", 0)], "lacks fresh"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (1040, 9000), 9010)], ""),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (1040, 0), 50)], "still shows"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (900, 0), (990, 9000), (1040, 0), 0)], ""),
    ],
)
def test_what_the_readings_leave_in_doubt(fault, found, complaint):
    reason = doubt(fault, *found)
    assert complaint in reason
    assert bool(reason) == bool(complaint)


def test_every_card_must_report():
    assert "only 1 of 8" in doubt(LOST, COOL, COOL, cards=8)


def test_a_fault_that_came_as_an_xid_needs_no_optional_metric():
    assert doubt(ECC, COOL, seen_as_xid=[ECC]) == ""


def test_with_no_reboot_a_sticky_xid_passes_and_a_new_one_does_not():
    assert doubt(LOST, COOL, series("XID_ERRORS", (990, 79), 79), rebooted=False) == ""
    assert "Xid 79" in doubt(LOST, COOL, series("XID_ERRORS", (990, 0), 79), rebooted=False)


def test_the_values_of_a_real_healthy_card_pass():
    card = {}
    for name in ("query-gpu.csv", "remapped-rows.csv"):
        card |= next(csv.DictReader((H200 / name).read_text().splitlines(), skipinitialspace=True))
    # This generation remaps rows and has no retired pages, so that reading must not be required.
    assert card["retired_pages.pending"] == "[N/A]"
    found = [
        series("GPU_TEMP", int(card["temperature.gpu"])),
        series("CLOCKS_EVENT_REASONS", int(card["clocks_event_reasons.active"], 16)),
        series("ECC_DBE_VOL_TOTAL", int(card["ecc.errors.uncorrected.volatile.total"])),
        series("ROW_REMAP_PENDING", card["remapped_rows.pending"] != "No"),
    ]
    for fault in (HOT, ECC, "GPUPowerError", "GPUPendingRetiredPages"):
        assert doubt(fault, *found) == ""
