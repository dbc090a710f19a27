"""What readings prove."""

import csv
import re
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from nodeward.activities.readings import ReadingActivities, read
from nodeward.errors import ServiceError
from nodeward.faults.catalog import CATALOGUE, FAULTS
from nodeward.faults.readings import Readings
from nodeward.faults.samples import Series
from nodeward.faults.thresholds import Thresholds
from nodeward.model.incidents import Question
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE

BOOT, NOW = 1000.0, 1100.0
H200 = Path(__file__).parents[1] / "fixtures/nvidia-smi-h200"


def series(field, *samples, gpu="GPU-0", slot=None, **labels):
    """Each sample is (time, value), or a value of the latest scrapes. A lone one came twice."""
    samples *= 2 if len(samples) == 1 and not isinstance(samples[0], tuple) else 1
    timed = [
        sample if isinstance(sample, tuple) else (NOW - 20 * ago, sample)
        for ago, sample in zip(reversed(range(len(samples))), samples, strict=True)
    ]
    metric = field if field.startswith("DCGM") or field.islower() else f"DCGM_FI_DEV_{field}"
    return Series(metric, gpu, timed, labels | ({"gpu": slot} if slot else {}))


def failed_check(fault, *found, cards=1, rebooted=True, seen_as_xid=()):
    doubted = Readings(found, BOOT, NOW, rebooted, found).failed_check([fault], cards, seen_as_xid)
    return doubted.reason if doubted else ""


COOL = series("GPU_TEMP", 40)
HEALTH, COUNT = "DCGM_EXP_GPU_HEALTH_STATUS", "DCGM_EXP_XID_ERRORS_COUNT"
RESET, BLANK, WARNING = "GPUNeedsReset", "GPUUnresponsive", "GPUXIDWarningError"
NARROW, FABRIC = "GPUPCIeDegraded", "GPUFabricError"
MI300 = series("gpu_junction_temperature", 95, gpu="0")


def widest(lanes, **labels):
    return series("nodeward:gpu:widest_pcie_link", lanes, **labels)


@pytest.mark.parametrize(
    ("old_card", "reason"),
    [
        ({}, "GPUPCIeDegraded still shows: the PCIe link of new lacks 8 lanes"),
        ({"pci_bus_id": "2"}, ""),
        ({"modelName": "another"}, ""),
    ],
)
def test_a_new_card_needs_the_lanes_that_its_slot_had(old_card, reason):
    new = {"gpu": "new", "slot": "0", "pci_bus_id": "1", "modelName": "H100"}
    found = [series("GPU_TEMP", 40, **new), series("PCIE_LINK_WIDTH", 8, **new), widest(8, **new)]
    long_ago = widest((BOOT - 9000, 16), **new | {"gpu": "old"} | old_card)
    assert failed_check(NARROW, *found, long_ago) == reason


@pytest.mark.parametrize(
    ("fault", "found", "complaint"),
    [
        (RESET, [COOL, series("GET_GPU_RECOVERY_ACTION", 0)], ""),
        (RESET, [COOL, series("GET_GPU_RECOVERY_ACTION", 2)], "is 2"),
        (RESET, [COOL, series(HEALTH, 20, health_error_code="DCGM_FR_GPU_RECOVERY_RESET")], "20"),
        (RESET, [COOL], "lacks fresh DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION"),
        (BLANK, [COOL, series(COUNT, 0)], ""),
        (BLANK, [series(COUNT, 0)], "reads nothing from any GPU"),
        (BLANK, [series("GPU_TEMP", (NOW - 40, 40)), series(COUNT, 0)], "reads nothing"),
        (BLANK, [series("GPU_TEMP", (NOW - 20, 40)), series(COUNT, 0)], ""),
        (BLANK, [], "no fresh"),
        (NARROW, [COOL, series("PCIE_LINK_WIDTH", 8), widest(8)], ""),
        (NARROW, [COOL, series("PCIE_LINK_WIDTH", 4), widest(16)], "lacks 12 lanes"),
        (NARROW, [COOL, series("PCIE_LINK_WIDTH", 4), series("PCIE_MAX_LINK_WIDTH", 8)], "4 lanes"),
        (NARROW, [COOL, series("PCIE_LINK_WIDTH", 4), widest(16), series("GPU_UTIL", 0)], "idle"),
        (NARROW, [COOL, series("PCIE_LINK_WIDTH", 16), widest(16), series("GPU_UTIL", 0)], ""),
        (FABRIC, [COOL, series("FABRIC_MANAGER_STATUS", 3)], ""),
        (FABRIC, [COOL, series("FABRIC_MANAGER_STATUS", 2)], "is 2"),
        (FABRIC, [COOL, series("NVSWITCH_FATAL_ERRORS", 12020, gpu="")], "12020 on the node"),
        (NVLINK, [COOL, series("NVLINK_COUNT_EFFECTIVE_BER", 3 * 256 + 12)], ""),
        (NVLINK, [COOL, series("NVLINK_COUNT_EFFECTIVE_BER", 3 * 256 + 11)], "still shows"),
        (HOT, [MI300], ""),
        (HOT, [series("amd_gpu_junction_temperature", 105, gpu="0")], "is 105 on GPU 0"),
        (HOT, [series("gpu_junction_temperature", 105), series("gpu_edge_temperature", 80)], ""),
        (ECC, [MI300], "lacks fresh gpu_ecc_uncorrect_total"),
        (ECC, [MI300, series("gpu_ecc_uncorrect_total", 1, gpu="0")], "is 1"),
        (ECC, [MI300, series("gpu_ecc_uncorrect_total", 0, gpu="0")], ""),
        (RESET, [MI300], ""),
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
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (NOW, 0))], "too few"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", 9000, 91234, 9000, 9000)], ""),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", 9000, 0, 9000, 9000)], ""),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", 100, 200, 0, 400, 500)], "still shows"),
        (HOT, [series("GPU_TEMP", 40, 40, 91234)], ""),
        (HOT, [series("GPU_TEMP", 40, 95, 40)], ""),
        (HOT, [series("GPU_TEMP", 40, 40, 95)], "too few"),
        (HOT, [series("GPU_TEMP", 95, 95, 40)], "still shows"),
        (HOT, [series("GPU_TEMP", 95, 95, 0, 0)], "still shows"),
        (HOT, [series("GPU_TEMP", 511), series("CLOCKS_EVENT_REASONS", 0)], "too few"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (1040, 9000), 9010)], ""),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", 0, 50, 100)], "still shows"),
        (PCIE, [COOL, series("PCIE_REPLAY_COUNTER", (900, 0), (990, 9000), (1040, 0), 0)], ""),
        (HOT, [series("GPU_TEMP", (1070, 95), pod="ended"), COOL], ""),
        (NVLINK, [COOL, series(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_DOWN")], ""),
        (
            NVLINK,
            [COOL, series(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD")],
            "20",
        ),
        (NVLINK, [COOL, series(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_ERROR_CRITICAL")], ""),
    ],
)
def test_what_the_readings_leave_in_doubt(fault, found, complaint):
    reason = failed_check(fault, *found)
    assert complaint in reason
    assert bool(reason) == bool(complaint)


def test_every_card_must_report():
    assert "only 1 of 8" in failed_check(LOST, COOL, COOL, cards=8)


def test_a_fault_that_came_as_an_xid_needs_no_optional_metric():
    assert failed_check(ECC, COOL, seen_as_xid=[ECC]) == ""


def scrapes(gauge, count="", metric="DCGM_EXP_XID_ERRORS_COUNT"):
    """Two scrapes before the repair, and three after it. `-` lacks the series, `_` never was."""

    def samples(values):
        timed = zip((940, 970, 1030, 1060, NOW), values.split(), strict=False)
        return [(at, int(value)) for at, value in timed if value.isdigit()]

    heat = " ".join(value if value == "_" else "40" for value in gauge.split())
    return [
        series("GPU_TEMP", *samples(heat)),
        series("XID_ERRORS", *samples(gauge)),
        series(metric, *samples(count), xid="79"),
    ]


@pytest.mark.parametrize(
    ("found", "new"),
    [
        (scrapes("0 79 79 79 79"), False),
        (scrapes("79 _ _ 79 79"), False),
        (scrapes("_ _ _ 79 79"), False),
        (scrapes("79 79 0 0 0"), False),
        (scrapes("0 79 79 79 79", "- 1 1 1 -"), False),
        (scrapes("_ _ 79 79 79", "- - 2 2 1"), False),
        (scrapes("0 0 0 79 79"), True),
        (scrapes("- - - - 79"), True),
        (scrapes("_ _ - 79 79"), True),
        (scrapes("79 79 0 79 79"), True),
        (scrapes("79 79 - 79 79"), True),
        (scrapes("79 79 13 79 45"), True),
        (scrapes("79 79 79 79 79", "1 1 1 2 1"), True),
        (scrapes("79 79 79 79 79", "1 - - - 1"), True),
        (scrapes("79 79 79 79 79", "4 4 4 5 5", "DCGM_EXP_XID_ERRORS_TOTAL"), True),
        (scrapes("0 0 0 45 45", "- - - 1 1"), True),
    ],
)
def test_with_no_reboot_a_sticky_xid_passes_and_a_new_one_does_not(found, new):
    assert (
        failed_check(LOST, *found, rebooted=False)
        == new * f"{LOST} still shows: GPU-0 reports Xid 79"
    )


def test_after_a_reboot_even_the_first_scrape_shows_a_new_code():
    assert "Xid 79" in failed_check(LOST, *scrapes("79 _ _ 79 79"))
    assert failed_check(LOST, *scrapes("79 79 _ 0 0", "1 1")) == ""


@pytest.mark.parametrize("last_seen", [BOOT - 30, BOOT + 30])
def test_a_swapped_gpu_passes(last_seen):
    def card(uuid, at, errors, code):
        readings = {"GPU_TEMP": 40, "ECC_DBE_VOL_TOTAL": errors, "XID_ERRORS": code}
        return [
            series(name, (at - 5, v), (at, v), gpu=uuid, slot="0") for name, v in readings.items()
        ]

    found = [*card("GPU-old", last_seen, 2, 48), *card("GPU-new", NOW, 0, 0)]
    assert failed_check(ECC, *found) == ""
    assert "only 1 of 2" in failed_check(ECC, *found, cards=2)


async def test_an_xid_is_not_forgotten_during_a_long_verification():
    class Store:
        async def series(self, node, metrics, start, end):
            times = [at for at in range(0, 3000, 30) if start < at <= end]
            codes = [(at, 79 if at == 1200 else 45) for at in times]
            return [series("GPU_TEMP", *((at, 40) for at in times)), series("XID_ERRORS", *codes)]

    assert "Xid 79" in (await read(Store(), "node", [LOST], since=1000, at=2900)).shows(LOST)
    assert not (await read(Store(), "node", [LOST], since=1210, at=2900)).shows(LOST)


@pytest.mark.parametrize(
    ("degrees", "has_passed"),
    [
        ([95, 95, 95, 55, 55, 55], True),
        ([55, 91234, 55, 55, 55, 55], True),
        ([95, 95, 55, 55, 55, 511], True),
        ([95, 95, 55, 55, 55, 95], True),
        ([95, 95, 55, 55, 95, 95], False),
        ([95, 55, 55, 95, 55, 95], False),
        ([95, 95, 95, 95, 95, 55], False),
        ([95, 95, 95, 95, 0, 0], False),
        ([95, 95, 511, 511, 511, 511], False),
        ([95, 55, 55, None, None, None], False),
        # The alert has a limit of its own, so these readings cannot speak against it.
        ([85, 85, 85, 85, 85, 85], False),
    ],
)
async def test_reading_again_needs_fresh_and_possible_values_that_agree(degrees, has_passed):
    first = time.time() - 5 * 60 - 1

    class Store:
        async def series(self, node, metrics, start, end):
            timed = ((first + 60 * minute, value) for minute, value in enumerate(degrees))
            kept = [(at, value) for at, value in timed if start < at <= end and value is not None]
            return [series("GPU_TEMP", *kept)]

    asked = Question("key", "node", HOT, first + 130)
    outcome = await ReadingActivities(Store()).read_again([asked])
    assert outcome.result == ("done" if has_passed else "failed")


def test_the_operators_thresholds_decide():
    found = [series("GPU_TEMP", 85), series("PCIE_REPLAY_COUNTER", 0, 15, 30)]
    own = Thresholds.model_validate({"temperature": "80", "pcieReplaysPerMinute": "50"})
    readings = Readings(found, BOOT, NOW, thresholds=own)
    assert (bool(readings.shows(HOT)), bool(readings.shows(PCIE))) == (True, False)


def test_no_gpu_reading_decides_the_presets():
    others = sorted(CATALOGUE.keys() - FAULTS.keys())
    assert {"GPUAllocatableLow", "GPUMonitorBroken", "RDMALinkDown"} <= {*others}
    assert Readings([], BOOT, NOW).failed_check(others, 8) is None


def test_an_amd_cards_partitions_are_one_card():
    parts = [
        series("gpu_junction_temperature", 0, gpu=str(n), gpu_partition_id=str(n % 4))
        for n in range(8)
    ]
    assert Readings(parts, BOOT, NOW).cards == 2


@pytest.mark.parametrize(
    ("fault", "rebooted", "unknown"),
    [(WARNING, False, False), (RESET, False, False), (WARNING, True, True), (PCIE, False, True)],
)
def test_a_reset_that_leaves_dcgm_blank_leads_to_a_reboot(fault, rebooted, unknown):
    assert Readings([], BOOT, NOW, rebooted).failed_check([fault], 8).unknown is unknown


@pytest.mark.parametrize(("other", "complaint"), [(0, None), (119, "GPU-1 reports Xid 119")])
def test_after_a_long_reset_only_another_gpus_xid_is_new(other, complaint):
    scrapes = BOOT - 400, NOW - 20, NOW
    found = [
        series(field, *zip(scrapes, values, strict=True), gpu=gpu)
        for gpu, codes in (("GPU-0", (119, 119, 119)), ("GPU-1", (0, other, other)))
        for field, values in (("GPU_TEMP", (40, 40, 40)), ("XID_ERRORS", codes))
    ]
    assert (Readings(found, BOOT, NOW).shows(WARNING) or None) == complaint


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
    report = (H200 / "q.xml").read_text()
    assert "<gpu_recovery_action>None<" in report
    found.append(series("GET_GPU_RECOVERY_ACTION", 0))
    for name, tag in (("PCIE_LINK_WIDTH", "current"), ("PCIE_MAX_LINK_WIDTH", "max")):
        found.append(series(name, int(re.search(rf"<{tag}_link_width>(\d+)x", report)[1])))
    for fault in (HOT, ECC, "GPUPowerError", "GPUPendingRetiredPages", RESET, NARROW):
        assert failed_check(fault, *found) == ""


@pytest.mark.parametrize("is_down", [True, False])
async def test_an_old_alert_is_not_dismissed_because_prometheus_is_down(is_down):
    class Store:
        async def series(self, *_):
            raise ServiceError("no answer")

        async def ping(self):
            if is_down:
                raise ServiceError("no answer")

    readings, asked = ReadingActivities(Store()), [Question("key", "node", HOT, 0)]
    assert (await readings.read_again(asked)).result == ("refused" if is_down else "unknown")
    with pytest.raises(ServiceError) if is_down else nullcontext():
        assert await readings.confirm(asked) == []


@pytest.mark.parametrize("received_after", [3540, -20])
@pytest.mark.parametrize(("hot_for", "result"), [(60, "done"), (0, "failed"), (9000, "failed")])
async def test_an_alert_is_compared_with_its_start_despite_a_late_worker_or_a_slow_clock(
    hot_for, result, received_after
):
    now = time.time()
    began = now - 3600

    class Store:
        async def series(self, node, metrics, start, end):
            times = range(int(start), int(end), 20)
            return [
                series("GPU_TEMP", *((t, 99 if 0 < t - began < hot_for else 40) for t in times))
            ]

    asked = Question("key", "node", HOT, began + received_after, began=began)
    assert (await ReadingActivities(Store()).read_again([asked])).result == result


async def test_one_lost_query_does_not_hide_that_a_fault_has_passed():
    began, errors = time.time() - 3600, [ServiceError("The connection was reset")]

    class Store:
        async def series(self, node, metrics, start, end):
            if errors:
                raise errors.pop()
            times = range(int(start), int(end), 20)
            return [series("GPU_TEMP", *((t, 99 if t < began else 40) for t in times))]

        async def ping(self):
            pass

    asked = Question("key", "node", HOT, began)
    assert (await ReadingActivities(Store()).read_again([asked])).result == "done"
