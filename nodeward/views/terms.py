"""Plain words for the names of steps and of planned work. The page's words.js has the same."""

from collections.abc import Iterable

STEPS = {
    "powerCycle": "power cycle",
    "forceDrain": "forced drain",
    "resetGpu": "GPU reset",
    "restartDevicePlugin": "device plugin restart",
    "findGpuPods": "find the GPU's pods",
    "awaitRepair": "wait for a person",
    "awaitReturn": "wait until it is brought back",
}
# These stand in a fault's place. "Taken out" is kept for a node that is safe to work on.
WORK = {
    "Rollout": "Rollout",
    "TakenOut": "Take-out",
    "ActiveCheck": "Active check",
    "NewNode": "Check of a new node",
    "ProviderMaintenance": "The cloud's maintenance",
}
FAULTS = WORK | {"PlannedWorkFailed": "Failed planned work"}


def step_names(steps: Iterable[str]) -> str:
    return ", ".join(STEPS.get(step, step) for step in steps)


def fault_names(faults: Iterable[str]) -> list[str]:
    return [FAULTS.get(fault, fault) for fault in faults]
