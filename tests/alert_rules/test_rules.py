"""Every rule, firing and not firing, as real Prometheus code evaluates it."""

import itertools
import math

import pytest

from nodeward.alert_rules.rules import alert_rules
from nodeward.faults.catalog import FAULTS
from nodeward.faults.hosts import SYMPTOMS
from nodeward.faults.thresholds import Thresholds
from nodeward.faults.xids import XIDS
from nodeward.policies.matching.heartbeat import HEARTBEAT
from tests.alert_rules.promtool import MINUTES, Story, tell
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE

WARNING, SINGLE_BIT = "GPUXIDWarningError", "GPUHighSingleBitEccError"
BROKEN = "GPUMonitorBroken"
RESET, BLANK = "GPUNeedsReset", "GPUUnresponsive"
NARROW, FABRIC = "GPUPCIeDegraded", "GPUFabricError"
COUNT, TOTAL = "DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL"
HEALTH = "DCGM_EXP_GPU_HEALTH_STATUS"
# Labels to change in a series. None takes one away.
SPELLINGS = [
    {},
    {"Hostname": None, "hostname": "@"},
    {"Hostname": None, "node": "@", "UUID": None, "uuid": "@-0", "pci_bus_id": None},
    {"Hostname": "@-exporter", "kubernetes_node": "@"},
]
RENAMED = {"Hostname": None, "hostname": "@", "instance": "@:2", "node": "@.example.com"}


def card(gpu=0, **changes):
    labels = {"Hostname": "@", "UUID": f"@-{gpu}", "gpu": gpu, "pci_bus_id": f"0:{gpu}"} | changes
    return {name: value for name, value in labels.items() if value is not None}


def field(name, values, gpu=0, **labels):
    metric = name if name.startswith("DCGM") else f"DCGM_FI_DEV_{name}"
    return metric, card(gpu, **{"instance": "@:1", **labels}), values


def temp(values=40, gpu=0, **labels):
    return field("GPU_TEMP", values, gpu, **labels)


def gauge(values, **labels):
    return field("XID_ERRORS", values, **labels)


def up(values, instance="@:1", **labels):
    return "up", {"instance": instance, **labels}, values


def width(values, **labels):
    return field("PCIE_LINK_WIDTH", values, **labels)


def verdict(code, value=20):
    return field(HEALTH, value, health_error_code=f"DCGM_FR_{code}")


def amd(metric, values, gpu=0, partition=0, serial=None):
    labels = {"hostname": "@", "instance": "@:1", "card_model": "MI", "gpu_id": gpu}
    serial = gpu if serial is None else serial
    return metric, labels | {"gpu_partition_id": partition, "serial_number": serial}, values


def junction(values=60, gpu=0, **more):
    return amd("gpu_junction_temperature", values, gpu, **more)


def blank(node):
    """The series of another node whose exporter answers with no readings, until it is put right."""
    name, values = f"@-node{node}", "40*5 -*25 40" if node else "40*5 -"
    return temp(values, Hostname=name, UUID=name, instance=name), up(1, name), *unhealthy(node=name)


def unhealthy(allocatable="8*5 7", capacity=8, node="@", vendor="nvidia"):
    """What the device plugin says of the node's GPUs."""
    labels = {"node": node, "resource": f"{vendor}_com_gpu"}
    return (
        ("kube_node_status_allocatable", labels, allocatable),
        ("kube_node_status_capacity", labels, capacity),
    )


def booted(at):
    return "node_boot_time_seconds", {"instance": "@:9100"}, at


def climbs(per_minute):
    return " ".join(str(9000 + minute * per_minute) for minute in range(MINUTES))


def fires(alert, since, until=MINUTES):
    return {"alertname": alert}, until - since


def xid(alert, code, at, minutes=10):
    return {"alertname": alert, "xid": code, "seen_at": at * 60}, minutes


def story(*parts):
    return Story([p for p in parts if len(p) == 3], [p for p in parts if len(p) == 2])


def blamed(*parts):
    """The device plugin finds a GPU unhealthy, so only the exporter's own signs decide."""
    return story(*parts, *unhealthy())


# Written apart from the catalogue: the type, each name of a field, a good and a bad value.
LEVELS = [
    (HOT, "GPU_TEMP GPU_TEMP_CELSIUS", 90, 91),
    (HOT, "CLOCKS_EVENT_REASONS CLOCK_THROTTLE_REASONS", 256 + 32 + 8 + 4 + 1, 256 + 64 + 8),
    ("GPUPowerError", "CLOCKS_EVENT_REASONS CLOCK_THROTTLE_REASONS", 256 + 4, 128 + 8),
    (ECC, "ECC_DBE_VOL_TOTAL", 0, 1),
    (SINGLE_BIT, "ECC_SBE_VOL_TOTAL", 20_000_000, 20_000_001),
    ("GPUInfoROMCorrupted", "INFOROM_CONFIG_VALID INFOROM_VALID", 1, 0),
    ("GPUPendingRetiredPages", "ROW_REMAP_PENDING RETIRED_PENDING PAGE_RETIRED_PENDING", 0, 1),
    ("GPURemappingRowsError", "ROW_REMAP_FAILURE ROW_REMAP_FAILED", 0, 1),
    (RESET, "GET_GPU_RECOVERY_ACTION GPU_RECOVERY_ACTION", 0, 1),
    (NVLINK, "NVLINK_COUNT_EFFECTIVE_BER NVLINK_EFFECTIVE_BER_RAW", 15 * 256 + 255, 2 * 256 + 11),
    (PCIE, "PCIE_REPLAY_COUNTER PCIE_REPLAY_TOTAL", climbs(30), climbs(500)),
    *(
        (NVLINK, f"NVLINK_{name}".format(kind), climbs(0), climbs(40))
        for kind in ("REPLAY", "RECOVERY")
        for name in ("{}_ERROR_COUNT_TOTAL", "{}_ERROR_TOTAL", "ERROR_DL_{}", "{}_TOTAL")
    ),
]
TYPES_OF_XIDS = {
    LOST: [79],
    NVLINK: [74, 136, 155],
    WARNING: [46, 62, 109, 110, 119, 120, 151, 156, 158],
    ECC: [48, 95, 140, 171, 172],
    "GPUPowerError": [54],
    "GPURemappingRowsError": [64],
    "GPUXIDFatalError": [61, 122, 123, 142, 143],
    "GPUXid": [92, 144, 145, 146, 149, 150, 154, 157, 159, 179, 790],
    None: [13, 31, 32, 38, 43, 45, 63, 68, 69, 93, 94, 121, 137, 147, 148],
}


def spelled(spelling, *parts):
    """GPU 0 as two MIG instances, of which one is busy. Its alert has exactly the card's labels."""
    slices = [{"GPU_I_ID": 1}, {"GPU_I_ID": 2, "exported_pod": "job", "pod": "exporter"}]
    *series, (labels, minutes) = parts
    return Story(
        [field(*one, **spelling, **mig) for one in series for mig in slices],
        [({**card(**spelling), **labels, "remediation": "nodeward"}, minutes)],
        by="",
    )


def level_stories():
    spellings = itertools.cycle(SPELLINGS)
    for fault, names, good, bad in LEVELS:
        # A rate needs two rises.
        alert = fires(fault, 2 if isinstance(bad, str) else 0)
        for name in names.split():
            yield f"{name} shows {fault}", spelled(next(spellings), (name, bad), alert)
        yield f"a good {names} is no {fault}", story(*(field(n, good) for n in names.split()))


def amd_stories():
    for fault, name, good, bad in [
        (HOT, "gpu_junction_temperature", 100, 101),
        (HOT, "gpu_edge_temperature", 90, 91),
        (ECC, "gpu_ecc_uncorrect_total", 0, 1),
        (SINGLE_BIT, "gpu_ecc_correct_total", 5000, 20_000_001),
        (NVLINK, "gpu_ecc_uncorrect_xgmi_wafl", 0, 1),
        (NVLINK, "gpu_ecc_correct_xgmi_wafl", climbs(5), climbs(40)),
        (PCIE, "pcie_replay_count", climbs(30), climbs(500)),
    ]:
        named = {"hostname": "@", "gpu": 3, "modelName": "MI", "remediation": "nodeward"}
        labels, minutes = fires(fault, 2 if isinstance(bad, str) else 0)
        for metric in (name, f"amd_{name}"):
            series = [amd(metric, good, 2), amd(metric, bad, 3)]
            yield f"{metric} shows {fault}", Story(series, [(labels | named, minutes)], by="")


def recovery_stories():
    for asked, series, label in [
        ("a drain and reset", field("GET_GPU_RECOVERY_ACTION", 4), {}),
        ("a reboot", field("GET_GPU_RECOVERY_ACTION", 2), {"recovery_action": "reboot"}),
        ("a reset, says DCGM", verdict("GPU_RECOVERY_RESET"), {}),
        ("a drain and reset, says DCGM", verdict("GPU_RECOVERY_DRAIN_RESET"), {}),
        ("a reboot, says DCGM", verdict("GPU_RECOVERY_REBOOT"), {"recovery_action": "reboot"}),
    ]:
        alerts = [({"alertname": RESET, **label}, MINUTES)]
        yield f"the driver asks for {asked}", Story([series], alerts, "alertname, recovery_action")


def spelling_stories():
    names = itertools.cycle([("GPU_TEMP", "XID_ERRORS"), ("GPU_TEMP_CELSIUS", "XID_ERROR")])
    for spelling, (heat, code) in zip(SPELLINGS, names, strict=False):
        yield f"heat with {spelling}", spelled(spelling, (heat, 95), fires(HOT, 0))
        labels, minutes = xid(LOST, 79, 2)
        labels |= {"UUID": "@-0"}
        came = spelled(spelling, (heat, 40), (code, "0 0 79"), (labels, minutes))
        yield f"an Xid with {spelling}", came
        other = spelling | ({"uuid": "@-1"} if "uuid" in spelling else {})
        node = {k: v for k, v in card(**spelling).items() if "node" in k or "ostname" in k}
        lost = [field(heat, 40, **spelling), field(heat, "40 40 -", 1, **other)]
        alert = {"alertname": LOST, "remediation": "nodeward", **node}
        yield f"a lost GPU with {spelling}", Story(lost, [(alert, MINUTES - 2)], by="")
        silent = field(heat, "40 40 -", **spelling)
        yield f"a silent exporter with {spelling}", story(silent, fires(BROKEN, 7, 62))


def xid_table_stories():
    for alert, codes in TYPES_OF_XIDS.items():
        series = [gauge(f"0 {code}", gpu=code) for code in codes]
        alerts = [xid(alert, code, 1) for code in codes if alert]
        yield f"Xids {codes} fire {alert}", story(*series, *alerts)


STORIES = {
    **dict(level_stories()),
    **dict(spelling_stories()),
    **dict(xid_table_stories()),
    **dict(amd_stories()),
    **dict(recovery_stories()),
    "an end to peer traffic is no reset": story(
        field("GET_GPU_RECOVERY_ACTION", 3), verdict("GPU_RECOVERY_DRAIN_P2P", 10)
    ),
    # Links and fabric
    "a new card in a slot that was wider has lost lanes": story(
        *(temp("40*5 -"), temp("-*5 40", UUID="@-new")),
        *(width("16*5 -"), width("-*5 4", UUID="@-new"), fires(NARROW, 5)),
    ),
    "a link that narrows has lost lanes": story(temp(), width("16*5 4"), fires(NARROW, 5)),
    "so has one that is narrower after a long boot": story(
        *(temp("40 -*20 40"), width("16 -*20 8"), fires(NARROW, 21), fires(BROKEN, 6, 21))
    ),
    "a card in a narrow slot has not": story(temp(), width(8), field("PCIE_MAX_LINK_WIDTH", 16)),
    "nor has a card of another model that takes the slot": story(
        *(temp("40 -"), temp("- 40", UUID="@-new", modelName="L4")),
        *(width("16 -"), width("- 8", UUID="@-new", modelName="L4")),
    ),
    "nor has one whose slot was divided": story(
        temp(), width("16 8"), field("PCIE_MAX_LINK_WIDTH", "16 8")
    ),
    "nor has an idle one": story(temp(), width("16 1*9 16"), field("GPU_UTIL", "90 0*9 90")),
    "one wrong width is not remembered": story(temp(), width("8 255 8")),
    "a drain does not end the alert": story(
        temp(), width("16 4*9 16"), field("GPU_UTIL", "90*5 0"), fires(NARROW, 1, 10)
    ),
    "uncorrected symbol errors are a bad link": story(
        verdict("NVLINK_SYMBOL_BER_THRESHOLD"), fires(NVLINK, 0)
    ),
    "a low rate of bit errors is not, whatever an older DCGM says": story(
        verdict("NVLINK_EFFECTIVE_BER_THRESHOLD"), field("NVLINK_COUNT_EFFECTIVE_BER", 3 * 256 + 15)
    ),
    **{
        f"{name} at {value} is a fabric error": story(field(name, value), fires(FABRIC, 5))
        for name, value in (
            *(("FABRIC_MANAGER_STATUS", state) for state in (1, 2, 4)),
            ("DCGM_FI_IMEX_DAEMON_STATUS", 0),
        )
    },
    "so is a switch's fatal error": story(
        ("DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS", {"Hostname": "@", "nvswitch": 0}, "0 12020"),
        fires(FABRIC, 6),
    ),
    "no fabric, a boot, an old driver, and another node's absence are not": story(
        *(field("FABRIC_MANAGER_STATUS", v, gpu) for gpu, v in enumerate((0, "1 2*3 3", 6))),
        field("DCGM_FI_IMEX_DAEMON_STATUS", "-1*9 2*9 3*9 7*9 5"),
        verdict("IMEX_UNHEALTHY"),
    ),
    # Readings that go blank
    "a lone exporter that answers with no readings is only reported": story(
        temp("40*5 -"), field(COUNT, 0), up(1), *unhealthy(8), fires(BROKEN, 10, 65)
    ),
    "so it is after a boot, with no other exporter": story(
        temp("40*5 -"), up("1*5 0*3 1"), booted("-9999*5 -*3 400"), fires(BROKEN, 10, 65)
    ),
    "so it is if the plugin has stopped, or blames another node": story(
        *(temp("40*5 -"), up(1), *unhealthy("8*5 0", "8*10 0"), *unhealthy(node="@-other")),
        fires(BROKEN, 10, 65),
    ),
    "so it is after a job's Xid, or long after another": story(
        *(temp("40*20 -"), gauge("0 119*18 31 -"), up(1), xid(WARNING, 119, 1), fires(BROKEN, 25))
    ),
    "an Xid that blanks every field blames the GPU, also after its own alert": story(
        *(temp("40*5 -"), field(COUNT, "-*5 1*5 -", xid=119), up(1), xid(WARNING, 119, 5)),
        *(fires(BLANK, 10), fires(BROKEN, 10, 65)),
    ),
    "so does the device plugin": blamed(
        temp("40*5 -"), up(1), fires(BLANK, 10), fires(BROKEN, 10, 65)
    ),
    "the same, on a target that serves other nodes too": blamed(
        *(temp("40*5 -"), field(COUNT, 0), temp(Hostname="@-other", UUID="@-other"), up(1)),
        *(fires(BLANK, 10), fires(BROKEN, 10, 65)),
    ),
    "a node that has left such a target is not unresponsive": blamed(
        *(temp("40*5 -"), temp(Hostname="@-other", UUID="@-other"), up(1), fires(BROKEN, 10, 65))
    ),
    "nor is one whose driver loads slowly after a boot": blamed(
        temp("40*5 -*25 40"), up("1*5 0*3 1"), fires(BROKEN, 10, 30)
    ),
    "unless it never does": blamed(
        temp("40*5 -"), up("1*5 0*3 1"), fires(BLANK, 43), fires(BROKEN, 10, 65)
    ),
    "an exporter that is down says nothing of the GPUs": blamed(
        temp("40*5 -"), up("1*5 0"), fires(BROKEN, 10, 65)
    ),
    "nor does a temperature that is left out": blamed(
        temp("40*5 -"), field("POWER_USAGE", 300), up(1), fires(BROKEN, 10, 65)
    ),
    "nor does a counters file with neither that nor the power": blamed(
        temp("40*5 -"), field("FB_USED", 0), up(1), fires(BROKEN, 10, 65)
    ),
    "an exporter that comes back blank, with no boot, is itself broken": story(
        temp("40*5 -"), up("1*5 0*3 1"), booted(-9999), fires(BROKEN, 10, 65)
    ),
    "unless an Xid came first, which blanks it again": story(
        *(temp("40*5 -"), gauge("0*4 119 -"), up("1*5 0*3 1"), booted(-9999)),
        *(xid(WARNING, 119, 4), fires(BLANK, 43), fires(BROKEN, 10, 65)),
    ),
    "three blank nodes share a broken exporter, down to the last of them": blamed(
        *(*blank(0), *blank(1), *blank(2), temp(), up(1), fires(BROKEN, 0, 55 + 20 + 20))
    ),
    "so do both of two": blamed(*blank(0), *blank(1), fires(BROKEN, 0, 55 + 20)),
    "two among others do not": blamed(
        *(*blank(0), *blank(1), temp(), up(1), fires(BLANK, 0, 60 + 20), fires(BROKEN, 0, 55 + 20))
    ),
    "DCGM's service has failed": blamed(
        *(temp("40*5 -"), up(1), fires(BROKEN, 10, 65)),
        (
            "node_systemd_unit_state",
            {"node": "@", "name": "nvidia-dcgm.service", "state": "failed"},
            1,
        ),
    ),
    "DCGM's pod is not ready": blamed(
        *(temp("40*5 -"), up(1), fires(BROKEN, 10, 65)),
        ("kube_pod_info", {"node": "@", "pod": "nvidia-dcgm-x2x4z"}, 1),
        (
            "kube_pod_container_status_ready",
            {"pod": "nvidia-dcgm-x2x4z", "container": "nvidia-dcgm-ctr"},
            0,
        ),
    ),
    "the count shows the Xid that blanks every field": story(
        temp("40*5 -*3 40"), field(COUNT, "-*5 1*3 -", xid=119), xid(WARNING, 119, 5)
    ),
    "a node that was scaled away is not reported": story(temp("40*5 -"), up("1*5 0 -")),
    "one that has lost only its exporter is": story(
        temp("40*5 -"), up("1*5 -"), up(1, "@:kubelet", node="@"), fires(BROKEN, 10)
    ),
    # AMD
    "an AMD GPU that is gone after a boot is lost, though the indexes shift": story(
        *(junction("60*3 -", 0), junction("60*3 -", 1), junction("-*6 60", 0, serial=1)),
        fires(LOST, 6),
    ),
    "fewer partitions are not fewer GPUs": story(
        *(junction(), junction("60*5 -", 1, partition=1, serial=0)),
        *(junction("60*5 -", 2), junction("-*5 60", 1, serial=2)),
    ),
    "a Radeon's hottest spot may be hotter": story(junction(105), amd("gpu_edge_temperature", 80)),
    "an older exporter gives 0 for a sensor that is not there": story(
        junction(105), amd("gpu_edge_temperature", 0), fires(HOT, 0)
    ),
    "AMD's readings go blank too": story(
        junction("60*5 -"), up(1), *unhealthy(vendor="amd"), fires(BLANK, 10), fires(BROKEN, 10, 65)
    ),
    # Counters
    "both names of a counter at once give one alert": story(
        field("PCIE_REPLAY_COUNTER", climbs(500)),
        field("PCIE_REPLAY_TOTAL", climbs(500)),
        fires(PCIE, 2),
    ),
    "a high counter does not rise by getting a pod label": story(
        field("PCIE_REPLAY_COUNTER", "9000*5 -*5 9000"),
        field("PCIE_REPLAY_COUNTER", "-*5 9000*5 -", pod="job"),
    ),
    "a counter that a reboot resets does not rise": story(field("NVLINK_REPLAY_TOTAL", "7*5 0")),
    "one burst of errors is no fault": story(field("NVLINK_REPLAY_TOTAL", "0*10 5000")),
    "nor is one wrong sample of a counter": story(
        field("PCIE_REPLAY_COUNTER", "9000*5 91234 9000*5 0 9000")
    ),
    "nor are a few corrected NVLink errors": story(
        field("NVLINK_REPLAY_TOTAL", climbs(5)), field("NVLINK_RECOVERY_TOTAL", "0 1 2 2 3 4")
    ),
    "an impossible value is no fault, however long it stays": story(
        *(temp(value, gpu) for gpu, value in enumerate((511, 91234))),
        field("CLOCKS_EVENT_REASONS", 2147483632),
        field("ECC_DBE_VOL_TOTAL", 2147483632),
        field("ECC_SBE_VOL_TOTAL", 9223372036854775792),
        field("ROW_REMAP_FAILURE", 511),
    ),
    "a level stays one alert while pods come and go": Story(
        [temp("95*5 -*5 95"), temp("-*5 95*5 -", pod="job")],
        [({**card(), "alertname": HOT, "remediation": "nodeward"}, MINUTES)],
        by="",
    ),
    "DCGM's verdict that an NVLink fails counts": story(
        field(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD"), fires(NVLINK, 0)
    ),
    "its warnings and other verdicts do not": story(
        field(HEALTH, 10, health_error_code="DCGM_FR_CLOCKS_EVENT_POWER"),
        field(HEALTH, 10, health_error_code="DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD"),
        field(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_DOWN"),
        field(HEALTH, 20, health_error_code="DCGM_FR_NVLINK_ERROR_CRITICAL"),
        field(HEALTH, 20, health_error_code="DCGM_FR_FALLEN_OFF_BUS"),
    ),
    # An old Xid
    "a code that Prometheus meets is old": story(temp("_*5 40"), gauge("_*5 119")),
    "so are counts that it meets": story(
        temp("_*5 40"), field(COUNT, "_*5 2*4 1 -", xid=119), field(TOTAL, "_*5 7", xid=119)
    ),
    "a code stays old through failed scrapes": story(temp("40 40 - 40"), gauge("119 119 - 119")),
    "a code stays old through a long gap": story(
        temp("40 40 _*30 40"), gauge("119 119 _*30 119"), fires(BROKEN, 12, 32)
    ),
    "a code stays old while pods come and go": story(
        *(temp("40*5 -*20 40"), temp("-*5 40*20 -", pod="job")),
        *(gauge("119*5 -*20 119"), gauge("-*5 119*20 -", pod="job")),
    ),
    "a code stays old through an upgrade that renames everything": story(
        *(temp("40*5 -"), field("GPU_TEMP_CELSIUS", "-*7 40", **RENAMED)),
        *(gauge("119*5 -"), field("XID_ERROR", "-*7 119", **RENAMED)),
    ),
    "a relabelling does not repeat an alert that is firing": story(
        *(temp("40*5 -"), temp("-*5 40", **RENAMED)),
        *(gauge("0 119*4 -"), gauge("-*5 119", **RENAMED), xid(WARNING, 119, 1)),
    ),
    "a card that comes with a code brings an old one": story(
        temp("40*5 -"), temp("-*5 40", UUID="@-new"), gauge("-*5 119", UUID="@-new")
    ),
    # A new Xid
    "the first code of a GPU that had no gauge is new": story(
        temp(), gauge("-*3 119", err_code=119), xid(WARNING, 119, 3)
    ),
    "a code that came during a gap is new": story(
        temp("40 - - 40"), gauge("0 - - 119"), xid(WARNING, 119, 3)
    ),
    **{
        f"a code that returns after {between} is a new alert": story(
            *(temp(), gauge(f"0 119 119 {between} 119")),
            *(xid(WARNING, 119, 1, minutes=3), xid(WARNING, 119, 4)),
        )
        for between in ("0", "-", "13")
    },
    "so is one that returns just after a reboot": story(
        temp("40*3 -*3 40"),
        *(gauge("0 119 119 -*4 119"), xid(WARNING, 119, 1, minutes=6), xid(WARNING, 119, 7)),
    ),
    **{
        f"a rise in {metric} shows a repeat that the gauge hides": story(
            *(temp(), gauge("0 119"), field(metric, values, xid=119)),
            *(xid(WARNING, 119, 1, minutes=3), xid(WARNING, 119, 4)),
        )
        for metric, values in ((COUNT, "- 1*3 2 2 1*3 -"), (TOTAL, "- 1*3 2"))
    },
    "the count shows a cause that a trailing 45 hides": story(
        *(temp(), gauge("0 0 45"), field(COUNT, "0 0 -*5 0")),
        *(field(COUNT, "- - 1*5 -", xid=code) for code in (45, 48)),
        xid(ECC, 48, 2),
    ),
    "one MIG instance's old code does not hide another's new one": story(
        temp(), gauge(119, GPU_I_ID=1), gauge("0 0 48", GPU_I_ID=2), xid(ECC, 48, 2)
    ),
    "after a reset, the same code on another GPU is new, and the old one is not": story(
        *(temp("40*5 -*4 40", gpu) for gpu in (0, 1)),
        *(gauge("119*5 -*4 119"), gauge("0*5 -*4 119", gpu=1), xid(WARNING, 119, 9)),
    ),
    # GPUs that vanish
    "a GPU that is back ends the alert": story(temp(), temp("40 -*9 40", 1), fires(LOST, 1, 10)),
    "a GPU that is gone after a reboot is lost": story(
        temp("40 40 -*4 40"), temp("40 40 -", 1), fires(LOST, 6)
    ),
    "a GPU that has only its Xid left is lost": story(
        temp(), temp("40 -", 1), gauge("0 79", gpu=1), fires(LOST, 1), xid(LOST, 79, 1)
    ),
    "a swapped GPU is not lost, though both UUIDs show for a while": story(
        temp(), temp("40*5 _", 1), temp("-*6 40", 1, UUID="@-new")
    ),
    "an exporter that restarts under another name loses nothing": story(
        *(temp("40*5 -", gpu, node="@", Hostname="pod-a") for gpu in (0, 1)),
        *(temp("-*8 40", gpu, node="@", Hostname="pod-b", instance="@:2") for gpu in (0, 1)),
    ),
    "a relabelling loses nothing": story(
        *(temp("40*5 _", gpu) for gpu in (0, 1)),
        *(temp("-*6 40", gpu, **RENAMED) for gpu in (0, 1)),
    ),
    "fewer MIG instances are not fewer GPUs": story(temp(GPU_I_ID=1), temp("40 -", GPU_I_ID=2)),
    "a pod's own label cannot split a node": story(
        temp(), temp("40*5 -", 1), temp("-*5 40", 1, node="the-pods-label")
    ),
    "a smaller machine may take over a node's name": story(
        temp("40 40 -"), temp("40 40 -", 1), temp("-*4 40", UUID="@-other")
    ),
    "a missing exporter is reported, and nothing else is": story(
        *(temp("40 40 -*20 40", gpu) for gpu in (0, 1)), fires(BROKEN, 7, 22)
    ),
    "it stays reported while the node exists": story(
        temp("40 40 -"), ("kube_node_info", {"node": "@"}, 1), fires(BROKEN, 7)
    ),
}

# The stories above are told with `confirmFor: 0s`, and these with the default.
CONFIRMED = {
    "one bad sample fires nothing": story(
        temp("40*5 95 40"), field("ECC_DBE_VOL_TOTAL", "0*5 1 0")
    ),
    "one scrape that lacks a GPU loses nothing": story(temp(), temp("40*5 - 40", 1)),
    "one burst among a few errors fires nothing": story(
        field("PCIE_REPLAY_COUNTER", "0 1 2 3 3004 3005 3006 3007 3008")
    ),
    "a rate that stays fires": story(field("PCIE_REPLAY_COUNTER", climbs(500)), fires(PCIE, 5)),
    "a reading that stays fires": story(temp("40*5 95"), fires(HOT, 7)),
    "an Xid fires at once": story(temp(), gauge("0 0 119"), xid(WARNING, 119, 2)),
}
AT_ONCE = {"confirmFor": "0s"}

# The rules run at minutes 0, 30 and 60 alone, as if Prometheus were down in between.
OUTAGES = {
    "a GPU that went in an outage is lost": story(temp(), temp("40*40 -", 1), fires(LOST, 69)),
    "an Xid from an outage fires": story(temp(), gauge("0*40 119"), xid(WARNING, 119, 60, 1)),
    "an old Xid is not new after an outage": story(temp(), gauge(119)),
    "a smaller machine may come in an outage": story(
        temp("40*40 -"), temp("40*40 -", 1), temp("-*45 40", UUID="@-other")
    ),
}
SHORT_MEMORY = {
    "a lost GPU outlasts forgetAfter": story(temp(), temp("40 -", 1), fires(LOST, 1)),
}

OWN = {
    **AT_ONCE,
    "temperature": "80",
    "singleBitErrors": "100",
    "pcieReplaysPerMinute": "600",
    "nvlinkReplaysPerMinute": "100",
    "nvlinkRecoveriesPerMinute": "5",
    "exporterSilentFor": "10m",
    "forgetAfter": "1h",
    "acceptLossAfter": "1h",
}
OWN_STORIES = {
    "temperature": story(temp("80 81"), fires(HOT, 1)),
    "singleBitErrors": story(field("ECC_SBE_VOL_TOTAL", "100 101"), fires(SINGLE_BIT, 1)),
    "pcieReplaysPerMinute": story(field("PCIE_REPLAY_COUNTER", climbs(500))),
    "nvlinkReplaysPerMinute": story(field("NVLINK_REPLAY_TOTAL", climbs(90))),
    "nvlinkRecoveriesPerMinute": story(field("NVLINK_RECOVERY_TOTAL", climbs(4))),
    "exporterSilentFor": story(temp("40 -*20 40"), fires(BROKEN, 11, 21)),
    "acceptLossAfter": story(temp(), temp("40 -", 1), fires(LOST, 1, 62)),
    "an extra Xid": story(gauge("0 94 13"), xid("GPUXid", 94, 1)),
    "an extra Xid with a type": story(gauge("0 79"), xid("GPUXid", 79, 1), xid(LOST, 79, 1)),
}


@pytest.fixture(scope="module")
def complaints(promtool, tmp_path_factory):
    own = alert_rules(Thresholds.model_validate(OWN), extra_xids=[94, 79])
    at_once = alert_rules(Thresholds.model_validate(AT_ONCE))
    forgetful = alert_rules(Thresholds.model_validate(AT_ONCE | {"forgetAfter": "1h"}))
    folder = tmp_path_factory.mktemp("promtool")
    return (
        tell(promtool, folder, at_once, STORIES)
        | tell(promtool, folder, alert_rules(), CONFIRMED)
        | tell(promtool, folder, own, OWN_STORIES)
        | tell(promtool, folder, at_once, OUTAGES, every="30m")
        | tell(promtool, folder, forgetful, SHORT_MEMORY)
    )


@pytest.mark.parametrize("title", STORIES | CONFIRMED | OUTAGES)
def test_the_default_rules(title, complaints):
    assert not complaints[title]


@pytest.mark.parametrize("title", OWN_STORIES | SHORT_MEMORY)
def test_the_rules_follow_the_operators_settings(title, complaints):
    assert not complaints[title]


def test_a_story_that_is_wrong_is_noticed(promtool, tmp_path):
    stories = {"fires": story(temp(95)), "silent": story(temp(), fires(HOT, 0)), "right": story()}
    readings = {"groups": alert_rules()["groups"][:1]}
    found = tell(promtool, tmp_path, readings, stories)
    assert [title for title in stories if found[title]] == ["fires", "silent"]


def test_xids_wait_for_no_slow_group_and_no_group_outlasts_its_own_results():
    for group in alert_rules()["groups"]:
        has_xids = any("xid" in rule.get("labels", {}) for rule in group["rules"])
        assert group.get("interval") in ((None,) if has_xids else (None, "90s", "2m", "3m", "4m"))
    hasty = alert_rules(Thresholds.model_validate({"confirmFor": "1m"}))
    assert not any("interval" in group for group in hasty["groups"])


@pytest.mark.parametrize("confirm_for", [61, 90, 91, 120, 300])
def test_a_longer_interval_delays_only_an_error_rate(confirm_for):
    def at_worst(wait, every):
        return every + math.ceil(wait / every) * every

    # Each longer interval, and the one that it stands in for.
    longer = {"90s": (90, 60), "3m": (180, 120)}
    for group in alert_rules(Thresholds(confirmFor=f"{confirm_for}s"))["groups"]:
        every, usual = longer.get(group.get("interval"), (1, 1))
        for wait in (int(rule["for"][:-1]) for rule in group["rules"] if "for" in rule):
            later = 30 if (wait, every) == (2 * confirm_for, 90) else 0
            assert at_worst(wait, every) <= at_worst(wait, usual) + later


def test_the_stories_cover_every_alert_and_every_xid():
    rules = [rule for group in alert_rules()["groups"] for rule in group["rules"]]
    fired = {labels["alertname"] for one in STORIES.values() for labels, _ in one.alerts}
    # These have tests of their own.
    others = {*SYMPTOMS, HEARTBEAT, "RDMADeviceMissing"}
    assert fired == {rule["alert"] for rule in rules if "alert" in rule} - others
    assert fired == FAULTS.keys() | {"GPUXid", BROKEN}
    assert set(XIDS) <= {code for codes in TYPES_OF_XIDS.values() for code in codes}
