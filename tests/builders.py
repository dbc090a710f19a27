"""Policies and alerts for tests."""

import time
from datetime import UTC, datetime

REBOOTABLE = [
    "GPUDeviceLost",
    "GPUNvlinkError",
    "GPUPCIeError",
    "GPUPendingRetiredPages",
    "GPUXIDWarningError",
]
FATAL = [
    "GPUDoubleBitEccError",
    "GPUHighSingleBitEccError",
    "GPUInfoROMCorrupted",
    "GPUPowerError",
    "GPURemappingRowsError",
    "GPUTempError",
    "GPUXIDFatalError",
]
LOST, NVLINK, PCIE, ECC, HOT = *REBOOTABLE[:3], FATAL[0], "GPUTempError"


def spec(pool="gpu", rule=None, rules=None, budget=None, **overrides):
    """A policy that holds nothing back. `rule` changes every fault, and `rules` single ones."""
    return {
        "nodeSelector": {"matchLabels": {"pool": pool}},
        "unhealthyConditions": [
            {"type": fault, "durationTime": "0s", **(rule or {}), **(rules or {}).get(fault, {})}
            for fault in REBOOTABLE + FATAL
        ],
        "nodeHealingPolicy": {
            "maxHealConcurrency": 100,
            "maxHealNodesPerHour": 100_000,
            "maxHealNodesPerDay": 100_000,
            "minNodeCoolingMinutes": 0,
            "maxUnavailable": "100%",
            **(budget or {}),
        },
        "breaker": {"maxFaulted": "100%"},
        "verify": {"stableFor": "300ms"},
        **overrides,
    }


BARE_LISTS = {
    "unhealthyConditions": {"unhealthyConditions": None},
    "conditionSources": {"conditionSources": None},
    "ladder": {"runbooks": [{"name": "own", "steps": ["cordon", "awaitRepair"], "ladder": None}]},
    "days": {
        "maintenanceWindows": [{"start": "01:00", "end": "02:00", "timeZone": "UTC", "days": None}]
    },
}


def manifest(name, spec):
    return {
        "apiVersion": "nodeward.dev/v1",
        "kind": "NodeHealer",
        "metadata": {"name": name},
        "spec": spec,
    }


def alert(fault, machine=None, ago=0, **labels):
    """An alert as Alertmanager posts it."""
    named = {"node": machine.name} if machine else {}
    return {
        "status": "firing",
        "labels": {"alertname": fault, **named, **labels},
        "annotations": {},
        "startsAt": datetime.fromtimestamp(time.time() - ago, UTC).isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
    }


def resolved(firing):
    return {**firing, "status": "resolved"}
