"""The alert rules that go with a config."""

from collections.abc import Mapping
from typing import Any

from nodeward.alert_rules.heartbeat import fingerprint_of
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.models import Config
from nodeward.errors import BadRequestError
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import expressions_of


def rules_for(config: Config, from_files: Mapping[str, Spec]) -> dict[str, Any]:
    """NodeHealer resources are left out, since `nodeward rules` does not read the cluster."""
    specs = from_files.values()
    asked = {code for spec in specs for code, fault in spec.xid_overrides.items() if fault}
    own = expressions_of(condition for spec in specs for condition in spec.conditions.values())
    return alert_rules(config.thresholds, sorted(asked), own)


def wanted_fingerprint(config: Config, from_files: Mapping[str, Spec]) -> str:
    try:
        return fingerprint_of(rules_for(config, from_files)) if config.shipped_rules else ""
    except BadRequestError:
        # No rules fit policies that contradict each other. `nodeward rules` says which do.
        return "impossible"
