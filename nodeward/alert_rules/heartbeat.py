"""The rule of the heartbeat, which also says which rules are loaded."""

import hashlib
import json
from typing import Any

from nodeward.policies.matching.heartbeat import FINGERPRINT, HEARTBEAT


def with_heartbeat(rules: dict[str, Any]) -> dict[str, Any]:
    fingerprint = hashlib.sha256(json.dumps(rules, sort_keys=True).encode()).hexdigest()[:8]
    rule = {
        "alert": HEARTBEAT,
        # Each cluster has its own. With no target, Prometheus is blind, so the heartbeat stops.
        "expr": "group by (cluster) (up)",
        # The letter keeps YAML from reading the fingerprint as a number.
        "labels": {"remediation": "nodeward", "severity": "none", FINGERPRINT: f"r{fingerprint}"},
        "annotations": {"summary": "It always fires, to show nodeward that alerts arrive."},
    }
    return {"groups": [*rules["groups"], {"name": "nodeward-heartbeat", "rules": [rule]}]}


def fingerprint_of(rules: dict[str, Any]) -> str:
    return str(rules["groups"][-1]["rules"][0]["labels"][FINGERPRINT])
