"""The alert rules that go with a config."""

from collections.abc import Iterable, Mapping
from typing import Any

from nodeward.alert_rules.heartbeat import fingerprint_of
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.models import Config
from nodeward.errors import BadRequestError
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import expressions_of


def rules_for(
    config: Config, from_files: Mapping[str, Spec], resources: Iterable[Spec] = ()
) -> dict[str, Any]:
    """Of NodeHealer resources only an `expr` counts: without its rule, that type never fires."""
    specs = [*from_files.values(), *resources]
    asked = {
        code for spec in from_files.values() for code, fault in spec.xid_overrides.items() if fault
    }
    own = expressions_of(condition for spec in specs for condition in spec.conditions.values())
    return alert_rules(config.thresholds, sorted(asked), own)


def wanted_fingerprint(
    config: Config, from_files: Mapping[str, Spec], resources: Iterable[Spec] = ()
) -> str:
    try:
        rules = rules_for(config, from_files, resources)
        return fingerprint_of(rules) if config.shipped_rules else ""
    except BadRequestError:
        # No rules fit policies that contradict each other. `nodeward rules` says which do.
        return "impossible"
