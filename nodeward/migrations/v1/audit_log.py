"""Format 1's audit lines have only a sentence. This finds in it what a report needs."""

import re
from typing import Any

from nodeward.model.reasons import Reason

_LIMIT = re.compile(r"(m(?:ax|in)[A-Z]\w+) is [\d.]+(?: for ([^=]+)=| across the (cluster))?")
_GPU = re.compile(r"Fault: \S+ \((?!Xid |from )([^,)]+)")
_GATES = {
    "BreakerTripped": re.compile(r"The breaker "),
    "OutsideMaintenanceWindow": re.compile(r"The next of the maintenanceWindows"),
    "PoolPaused": re.compile(r"(Pool \S+|Every pool|nodeward) is paused"),
}


def read_audit_line(line: dict[str, Any]) -> Reason:
    action, said = line["action"], line["text"]
    if action == "alarm-raised" and said.startswith(("The breaker of pool ", "Facility: ")):
        return Reason("AlarmRaised", Reason("BreakerAlarm"))
    if action == "command":
        return Reason("Command", verb=said.partition(":")[0])
    if gpu := _GPU.match(said):
        return Reason("FaultSeen", gpu=gpu[1])
    if limit := _LIMIT.match(said):
        return Reason("BudgetSpent", limit=limit[1], scope=limit[2] or limit[3] or "")
    code = next((code for code, pattern in _GATES.items() if pattern.match(said)), "Detail")
    return Reason(code, detail=said)
