"""Each fault that the lab injects shows in the readings, and only while it lasts."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodeward.faults.catalog import FAULTS
from nodeward.faults.readings import Readings
from nodeward.faults.samples import Series
from nodeward.lab.exporter import Exporter


def readings(exporter, *faults):
    text = "".join(exporter.scrape("node", 2, "boot", dict.fromkeys(faults, time.time())))
    found = [
        Series(name, labels.get("UUID") or labels["gpu_id"], [(1, value), (2, value)], labels)
        for family in text_string_to_metric_families(text)
        for name, labels, value, *_ in family.samples
    ]
    return Readings(found, 0, 2)


@pytest.mark.parametrize(
    ("amd", "fault"),
    [
        *(
            (False, f"GPU{n}")
            for n in ("NeedsReset", "Unresponsive", "PCIeDegraded", "FabricError")
        ),
        *((True, f"GPU{n}") for n in ("TempError", "DoubleBitEccError", "HighSingleBitEccError")),
    ],
)
def test_an_injected_fault_shows_and_no_other(amd, fault):
    assert [f for f in FAULTS if readings(Exporter(amd=amd), fault).shows(f)] == [fault]
    assert readings(Exporter(amd=amd)).failed_check([fault], 2) is None


def test_a_lost_amd_gpu_is_missing_from_the_count():
    failed = readings(Exporter(amd=True), "GPUDeviceLost").failed_check(["GPUDeviceLost"], 2)
    assert "only 1 of 2" in failed.reason
