"""Conditions as each monitor words them, and what the engine makes of them."""

import re
from pathlib import Path

import pytest

from nodeward.faults.catalog import CATALOGUE, DEFAULT_FAULTS
from nodeward.faults.conditions import (
    MOST_SIGNS,
    SOURCES,
    TYPES,
    may_show_fault,
    read_condition,
    unchecked_types,
)
from nodeward.faults.monitors import dcgm, eks
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.nodes import NodeCondition

UUID = "GPU-11111111-2222-3333-4444-55555555aaaa"
OTHER = "GPU-99999999-2222-3333-4444-55555555bbbb"
EKS = "AcceleratedHardwareReady"
BROKEN, LOST, NVLINK = "GPUMonitorBroken", "GPUDeviceLost", "GPUNvlinkError"
DBE, WARNING, FATAL = "GPUDoubleBitEccError", "GPUXIDWarningError", "GPUXIDFatalError"
RESET, REBOOT = "GPUNeedsReset", "GPUNeedsReset+reboot"
DOWN, DEGRADED, FABRIC = "RDMALinkDown", "RDMALinkDegraded", "GPUFabricError"
GPUS = ["0000:cb:00", "0000:3b:00"]
NAMES = [*DEFAULT_FAULTS]
WATCH_GPUS = [name for name, known in TYPES.items() if known.watches_gpus]
MANUAL = (Path(__file__).parents[2] / "docs" / "conditions.md").read_text()


def read(name, message="", reason="", **options):
    status = TYPES[name].bad_when if name in TYPES else "True"
    return read_condition(NodeCondition(name, status, reason, message), **options)


def faults(*given, **options):
    """Each sign as "fault/xid", where "-" is only listed."""
    return [
        f"{sign.fault or '-'}{'+reboot' * sign.needs_reboot}/{sign.xid}".rstrip("/")
        for sign in read(*given, **options)
    ]


def logged(xid, name="python"):
    return f"NVRM: Xid (PCI:0000:cb:00): {xid}, pid=4242, name={name}, Ch 00000008"


def recovery(action, was="0x0 (None)", bus="cb"):
    return f"NVRM: Xid (PCI:0000:{bus}:00): 154, GPU recovery action changed from {was} to {action}"


def nvlink(xid, severity, name="python"):
    rest = f"RLW_RX  {severity}   XC0 i0 Link 02 (0x00000004 0x00000001)"
    return f"NVRM: Xid (PCI:0000:cb:00): {xid}, pid=1, name={name}, {rest}"


def nic(text):
    return f"NIC:mlx5_3 NICPort:1 {text} Recommended Action=REPLACE_VM;"


def eks_xid(xid):
    return f"detected XID-{xid} on the instance, review kernel logs for additional information."


def eks_code(code):
    return f"DCGM detected issues in health check system with error code {code}"


def entry(code, text="", action="CONTACT_SUPPORT", gpu=UUID):
    where = f"GPU:4 PCI:0000:c4:00.0 GPU_UUID:{gpu}"
    return f"ErrorCode:{code} {where} {text} Recommended Action={action};"


def test_the_twelve_names_mean_themselves():
    assert len(NAMES) == 12
    assert [faults(name, "found by a check") for name in NAMES] == [[name] for name in NAMES]


def test_a_healthy_condition_says_nothing_whatever_its_message_still_holds():
    for name, known in TYPES.items():
        status = "True" if known.bad_when == "False" else "False"
        assert read_condition(NodeCondition(name, status, "Xid79", logged(79))) == []


def test_every_type_is_kept_and_means_a_fault_of_the_catalogue():
    assert all(map(may_show_fault, TYPES)) and not may_show_fault("MemoryPressure")
    assert {known.fault for known in TYPES.values()} <= {"", *CATALOGUE}


@pytest.mark.parametrize(
    "name",
    ["KernelDeadlock", "KubeletProblem", "KernelReady", "EthernetStateCheck", "GPUUnresponsive"],
)
def test_only_a_watch_of_the_gpus_can_be_a_broken_monitor(name):
    assert read_condition(NodeCondition(name, "Unknown", message="timeout")) == []


def test_the_shipped_detector_vouches_only_for_its_own_types():
    unchecked = unchecked_types([NodeCondition("GPUChecksDone", "False")])
    assert LOST in unchecked and "ReadonlyFilesystem" not in unchecked


def test_an_unknown_status_blames_the_monitor_and_not_the_gpu():
    for name in WATCH_GPUS:
        (sign,) = read_condition(NodeCondition(name, "Unknown", message=logged(79)))
        assert (sign.fault, sign.xid) == (BROKEN, "")


def test_a_bad_condition_is_never_passed_over_in_silence():
    for name in TYPES:
        assert name in read(name)[0].summary


def test_only_the_chosen_sources_and_their_types_are_read():
    assert {known.source for known in TYPES.values()} == set(SOURCES)
    assert faults("GPUMissing", sources=["aks"]) == [LOST]
    assert faults("GPUMissing", sources=["eks", "nvsentinel"]) == []
    assert read_condition(NodeCondition("Ready", "Unknown")) == []


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        (WARNING, logged(79), [f"{LOST}/79"]),
        (WARNING, logged(48), [f"{DBE}/48"]),
        (FATAL, "xid error: 119", [f"{WARNING}/119"]),
        (WARNING, logged(63), ["-/63"]),
        (WARNING, logged(790), ["-/790"]),
        (WARNING, logged(13, name="Xid 79"), ["-/13"]),
        (NVLINK, logged(145), [f"{NVLINK}/145"]),
        (NVLINK, "SXid (PCI:0000:06:00.0): 31, Fatal, Link 48", [NVLINK]),
        ("GPUMissing", "Expected to see 8 GPUs but found 7. FaultCode: NHC2009", [LOST]),
        ("GPUMissing", "Expected to see 8 GPUs but found 0. FaultCode: NHC2009", ["-"]),
        ("GPUMissing", "Expected to see 8 but found 56. FaultCode: NHC2009", ["-"]),
        (
            "XIDErrors",
            "XID error-codes found: 68, 79, 92. FaultCode: NHC2001",
            [f"{LOST}/79", "-/68", "-/92"],
        ),
        ("XIDErrors", "GPU Xid errors detected", ["-"]),
        ("NVLinkStatusInactive", "GPU 3 has all NVLinks inactive.", [NVLINK]),
        ("NVLinkStatusInactive", "Error: nvidia-smi not found. Cannot check NVLink.", [BROKEN]),
        ("NVLinkStatusInactive", "Error: nvidia-smi --list-gpus failed with exit code 9", [BROKEN]),
        ("NVLinkStatusInactive", "Failed to get NVLink status for GPU 0.", [BROKEN]),
        ("NVLinkStatusInactive", "NVLink status returned empty output.", [BROKEN]),
        ("IBLinkFlapping", "", [DOWN, "RDMALinkFlapping"]),
        ("UnhealthyNvidiaDevicePlugin", "", ["GPUAllocatableLow"]),
        ("GPUClockThrottling", "SW_THERMAL_SLOWDOWN", ["-"]),
        ("GpuMemWatch", entry("DCGM_FR_VOLATILE_DBE_DETECTED"), [DBE]),
        ("GpuMemWatch", entry("DCGM_FR_ROW_REMAP_FAILURE"), ["GPURemappingRowsError"]),
        ("GpuMemWatch", entry("DCGM_FR_PENDING_ROW_REMAP"), ["GPUPendingRetiredPages"]),
        ("GpuMemWatch", entry("DCGM_FR_XID_ERROR", "Detected XID 31 for GPU 4"), ["-/31"]),
        ("GpuAllWatch", entry("DCGM_FR_XID_ERROR", "Detected XID 48", "NONE"), [f"{DBE}/48"]),
        ("GpuAllWatch", entry("DCGM_FR_FALLEN_OFF_BUS"), [LOST]),
        ("GpuPcieWatch", entry("DCGM_FR_PCI_REPLAY_RATE"), ["GPUPCIeError"]),
        ("GpuInforomWatch", entry("DCGM_FR_CORRUPT_INFOROM"), ["GPUInfoROMCorrupted"]),
        ("GpuThermalWatch", entry("DCGM_FR_CLOCK_THROTTLE_THERMAL"), ["GPUTempError"]),
        ("GpuThermalWatch", entry("DCGM_FR_CLOCK_THROTTLE_THERMAL", action="NONE"), ["-"]),
        ("GpuPowerWatch", entry("DCGM_FR_CLOCK_THROTTLE_POWER", action="CONTACT_SUPPORT"), ["-"]),
        ("GpuNvlinkWatch", entry("DCGM_FR_IMEX_UNHEALTHY"), ["-"]),
        ("GpuNvlinkWatch", entry("DCGM_FR_NVLINK_ERROR_CRITICAL"), ["-"]),
        ("GpuNvlinkWatch", entry("DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD"), [NVLINK]),
        ("GpuThermalMarginWatch", entry("GPU_TEMP_HW_SLOWDOWN_VIOLATION"), ["GPUTempError"]),
        ("GpuPowerBrakeWatch", entry("GPU_HW_POWER_BRAKE_VIOLATION"), ["GPUPowerError"]),
        ("GpuNextYearsWatch", entry("DCGM_FR_FALLEN_OFF_BUS"), [LOST]),
        ("GpuNextYearsWatch", entry("SOMETHING_NEW"), ["-"]),
        ("example.com/NvidiaDriverStuck", logged(79), ["-"]),
        ("GPUDriverReady", "", []),
        ("GPUChecksDone", "", []),
        ("SysLogsXIDError", entry(13) + entry(119) + "...", [f"{WARNING}/119", "-/13"]),
        ("SysLogsXIDError", entry("145.RLW_SRC_TRACK"), ["-/145"]),
        ("SysLogsSXIDError", entry(20034), [NVLINK]),
        ("SysLogsGPUFallenOff", entry(79), [LOST]),
        ("GpuDcgmConnectivityFailure", "ErrorCode:DCGM_CONNECTIVITY_ERROR", [BROKEN]),
        ("GpuDcgmUnresponsive", "ErrorCode:DCGM_PROBE_HANG", [BROKEN]),
        ("GpuDcgmUnresponsive", entry("HANG", action="RESTART_BM"), [BROKEN, "GPUUnresponsive"]),
        ("KernelDeadlock", "task docker:7 blocked for more than 120 seconds.", ["NodeKernelFault"]),
        ("ReadonlyFilesystem", "EXT4-fs (xid31): Remounting", ["NodeFilesystemReadOnly"]),
        ("XfsShutdown", "XFS (sda): Log I/O Error. Shutting down", ["NodeFilesystemReadOnly"]),
        ("XfsShutdown", "XFS (sda): User initiated shutdown received. Shutting down", ["-"]),
        ("InfiniBandStateCheck", nic("Port mlx5_3 port 1: state DOWN, phys_state Polling"), [DOWN]),
        ("InfiniBandStateCheck", nic("NIC mlx5_3 disappeared from /sys/class"), [DOWN]),
        ("EthernetStateCheck", nic("port 1: state DOWN, phys_state Disabled"), ["-"]),
        ("InfiniBandDegradationCheck", nic("link_downed - (value=1, delta=1)"), ["-"]),
        ("InfiniBandDegradationCheck", nic("rnr_nak_retry_err"), ["-"]),
        ("InfiniBandDegradationCheck", nic("symbol_error_fatal"), [DEGRADED]),
        ("InfiniBandCharDeviceCheck", nic("issm character device missing"), ["-"]),
        ("SysLogsNICDriverError", entry("health_poll_failed", action="REPLACE_VM"), [DEGRADED]),
    ],
)
def test_the_message_decides_what_a_condition_becomes(name, message, expected):
    assert faults(name, message) == expected


@pytest.mark.parametrize(
    ("reason", "message", "expected"),
    [
        ("NvidiaXID79Error", eks_xid(79), [f"{LOST}/79"]),
        ("NvidiaXID119Error", "", [f"{WARNING}/119"]),
        ("NvidiaXID63Error", eks_xid(63), ["-/63"]),
        ("NvidiaDoubleBitError", "detected NVIDIA double-bit ECC error", [DBE]),
        ("NvidiaNVLinkError", "detected 1 NVLink errors on fieldId 409", ["-"]),
        ("DCGMHealthCode71", eks_code(71), ["-"]),
        ("NvidiaDeviceCountMismatch", "DCGM detected 7 GPUs but 8 nvidia device files", [LOST]),
        ("NvidiaDeviceCountMismatch", "DCGM detected 8 GPUs but 0 nvidia device files", ["-"]),
        ("NvidiaDeviceCountMismatch", "expected 8 GPUs for this instance type but only 7", [LOST]),
        ("NvidiaDeviceCountMismatch", "expected 8 GPUs for this instance type but only 0", ["-"]),
        ("DCGMHealthCode80", eks_code(80), ["GPURemappingRowsError"]),
        ("DCGMHealthCode101", eks_code(101), ["-"]),
        ("DCGMError", "failed to initialize DCGM", [BROKEN]),
        ("DCGMHealthCode125", eks_code(125), [RESET]),
        ("DCGMHealthCode126", eks_code(126), [REBOOT]),
        ("NvidiaFabricError", "GPU fabric health mask 0x1aa", ["-"]),
        ("NvidiaFabricError", "GPU fabric health mask 0x1a6: route_recovery=1", ["-"]),
        ("NvidiaFabricError", "GPU fabric health mask 0x19a: route_unhealthy=1", [FABRIC]),
        ("FabricManagerNotRunning", "Fabric Manager status: Failure", [FABRIC]),
        ("FabricManagerNotRunning", "Fabric Manager status: NvmlTooOld", ["-"]),
        ("DCGMDiagnosticFailure", "a test failed", ["-"]),
        ("NeuronDMAError", "", ["-"]),
        (
            "DCGMError",
            f"{eks_xid(79)}; detected NVIDIA double-bit ECC error; failed to initialize DCGM",
            [f"{LOST}/79", DBE, BROKEN],
        ),
    ],
)
def test_eks_is_read_by_its_reason_and_by_the_earlier_errors_in_its_message(
    reason, message, expected
):
    assert faults(EKS, message, reason) == expected


@pytest.mark.parametrize("name", [WARNING, "XIDErrors", "SysLogsXIDError", RESET])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (recovery("0x1 (GPU Reset Required)"), f"{RESET}/154"),
        (recovery("0x4 (Drain and Reset)"), f"{RESET}/154"),
        (recovery("0x2 (Node Reboot Required)"), f"{REBOOT}/154"),
        (recovery("0x2 (OS Reboot)", was="0x1 (GPU Reset Required)"), f"{REBOOT}/154"),
        (recovery("0x0 (None)", was="0x1 (GPU Reset Required)"), ""),
        (recovery("0x3 (Drain P2P)"), ""),
        (nvlink(144, "Fatal"), f"{RESET}/144"),
        (nvlink(150, "Fatal"), f"{RESET}/150"),
        (nvlink(145, "Nonfatal"), ""),
        (nvlink(145, "Nonfatal", name="a Fatal XC0"), ""),
        (logged(13, name="Fatal"), ""),
    ],
)
def test_the_drivers_verdict_decides_whichever_monitor_quotes_it(name, line, expected):
    assert "".join(found for found in faults(name, line) if found[0] != "-") == expected


@pytest.mark.parametrize(
    ("name", "message", "expected"),
    [
        (WARNING, "NVRM: Xid (PCI:0000:01:00 GPU-I:05): 48, pid=1", [f"{DBE}/48"]),
        (WARNING, "NVRM: Xid (PCI:0000:01:00 GPU-I:05 GPU-CI:00): 31, pid=1", ["-/31"]),
        ("XIDErrors", "NVRM: fallen off the bus and is not responding to commands.", [LOST]),
        ("XIDErrors", "temperature: [GPU requires reset]", [RESET]),
        (
            "XIDErrors",
            f"{nvlink(145, 'Nonfatal')} {nvlink(149, 'Fatal')}",
            [f"{RESET}/149", "-/145"],
        ),
        (NVLINK, nvlink(145, "Fatal"), [f"{NVLINK}/145"]),
        (RESET, "", [RESET]),
        (RESET, logged(119), [f"{RESET}/119"]),
        ("GPUNeedsReboot", "", [REBOOT]),
    ],
)
def test_the_drivers_other_wordings(name, message, expected):
    assert faults(name, message) == expected


@pytest.mark.parametrize(
    ("name", "code", "action", "expected"),
    [
        ("SysLogsXIDError", "145.RLW_SRC_TRACK", "COMPONENT_RESET", f"{RESET}/145"),
        ("SysLogsXIDError", 154, "RESTART_BM", f"{REBOOT}/154"),
        ("SysLogsXIDError", 200, "RESTART_VM", f"{REBOOT}/200"),
        ("SysLogsXIDError", 200, "CONTACT_SUPPORT", "-/200"),
        ("SysLogsXIDError", 48, "COMPONENT_RESET", f"{DBE}/48"),
        ("SysLogsXIDError", 31, "COMPONENT_RESET", "-/31"),
        ("GpuDriverWatch", "DCGM_FR_GPU_RECOVERY_RESET", "CONTACT_SUPPORT", RESET),
        ("GpuDriverWatch", "DCGM_FR_GPU_RECOVERY_REBOOT", "COMPONENT_RESET", REBOOT),
        ("GpuMemWatch", "DCGM_FR_SOMETHING_NEW", "COMPONENT_RESET", RESET),
        ("GpuMemWatch", "DCGM_FR_PENDING_ROW_REMAP", "RESTART_VM", "GPUPendingRetiredPages+reboot"),
        ("GpuNvlinkWatch", "DCGM_FR_NVLINK_ERROR_CRITICAL", "RESTART_VM", "-"),
        ("GpuNvlinkWatch", "DCGM_FR_NVLINK_DOWN", "RESTART_VM", "-"),
    ],
)
def test_nvsentinels_recommendation_is_read(name, code, action, expected):
    assert faults(name, entry(code, action=action)) == [expected]


def test_a_request_for_a_reboot_is_not_hidden_by_one_for_a_reset():
    message = entry(154, action="COMPONENT_RESET") + entry(154, action="RESTART_BM")
    assert faults("SysLogsXIDError", message) == [f"{REBOOT}/154"]
    assert faults("SysLogsXIDError", message, xids={154: ""}) == ["-/154"]


def test_an_applications_xid_is_no_fault_under_any_name_wording_or_override():
    wordings = ("Xid {}", "XID-{}", "xid={}", "Xid error: {}", "xids: [{}]", logged("{}"))
    for name in [*WATCH_GPUS, RESET]:
        for xid in APPLICATION_XIDS:
            for wording in wordings:
                signs = read(name, wording.format(xid), xids={xid: LOST})
                assert {sign.fault for sign in signs} - {BROKEN} <= {""}, (name, wording)
    for reason in ("NvidiaXID31Error", "NvidiaDoubleBitError"):
        assert f"{LOST}/31" not in faults(EKS, eks_xid(31), reason, xids={31: LOST})
    assert "application's error" in read(LOST, logged(31))[0].summary


def test_a_policy_moves_adds_or_ignores_an_xid():
    xids = {119: FATAL, 92: "GPUHighSingleBitEccError", 74: ""}
    assert faults(WARNING, logged(119), xids=xids) == [f"{FATAL}/119"]
    assert faults("SysLogsXIDError", entry(92), xids=xids) == ["GPUHighSingleBitEccError/92"]
    assert faults(NVLINK, logged(74), xids=xids) == ["-/74"]
    assert faults(EKS, eks_xid(74), "NvidiaXID74Error", xids=xids) == ["-/74"]


@pytest.mark.parametrize(
    ("name", "message", "gpus"),
    [
        (LOST, logged(79), ["0000:cb:00"]),
        (LOST, "Unable to determine the device handle for GPU0000:07:00.0: x", ["0000:07:00.0"]),
        (NVLINK, "SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48", [""]),
        ("DiskBadBlock", "nvme 0000:06:00.0: unreadable sectors", [""]),
        (RESET, recovery("0x1 (Reset)") + " " + recovery("0x1 (Reset)", bus="3b"), GPUS),
        ("SysLogsXIDError", entry(79) + entry(79, gpu=OTHER) + entry(79), [UUID, OTHER]),
    ],
)
def test_each_error_names_its_own_gpu_once(name, message, gpus):
    assert [sign.gpu for sign in read(name, message)] == gpus


def test_a_huge_message_gives_few_short_signs_and_keeps_the_fault():
    noise = "".join(f"ErrorCode:{code} \x1b[2J\n;" for code in range(200, 300))
    signs = read("SysLogsXIDError", noise + entry(79, "x" * 1_000_000))
    assert len(signs) == MOST_SIGNS and signs[0].fault == LOST
    assert all(len(sign.summary) <= 300 and sign.summary.isprintable() for sign in signs)


@pytest.mark.timeout(10)
def test_a_message_that_repeats_itself_cannot_stall_the_engine():
    for name in NAMES:
        assert faults(name, "Xid 13," * 3000) == ["-/13"]


def test_the_manuals_table_agrees_with_the_code():
    rows = re.findall(r"^\| `([a-z-]+)` \| (.*) \| (True|False) \| (.*) \|$", MANUAL, re.MULTILINE)
    written = {
        name: (source, bad_when, becomes)
        for source, names, bad_when, becomes in rows
        for name in re.findall(r"`(\w+)`", names)
    }
    assert set(written) == set(TYPES)
    for name, known in TYPES.items():
        source, bad_when, becomes = written[name]
        assert (source, bad_when) == (known.source, known.bad_when)
        named = name if "same name" in becomes else "".join(re.findall(r"^`(\w+)`", becomes))
        assert named == known.fault


def test_the_manual_gives_each_reason_and_dcgm_error_its_fault():
    rows = re.findall(r"^\| ([^|]*) \| ([^|]*) \| `(GPU\w+)` \|$", MANUAL, re.MULTILINE)
    errors = {
        (int(number), name, fault)
        for _, cell, fault in rows
        for name, number in re.findall(r"`(\w+)` \((\d+)\)", cell)
    }
    assert errors == {*dcgm.ERRORS, *((number, name, RESET) for number, name, _ in dcgm.RECOVERIES)}
    assert {
        r: fault for cell, _, fault in rows for r in re.findall(r"`(\w+)`", cell)
    } == eks.REASONS


@pytest.mark.parametrize(
    ("device", "fault"), [("nvme0n1p2", "NodeFilesystemReadOnly"), ("rbd3", "")]
)
def test_a_pods_network_volume_that_turns_read_only_is_only_listed(device, fault):
    message = f"EXT4-fs ({device}): Remounting filesystem read-only"
    (sign,) = read_condition(NodeCondition("ReadonlyFilesystem", "True", message=message))
    assert sign.fault == fault
