"""Combines the policies of engines that disagree into one that is as strict as each of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nodeward.model.fields import format_duration, parse_duration, share_of
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.policy import Spec

# These are compared key by key.
_SECTIONS = ("", "nodeHealingPolicy", "breaker", "repeatOffender", "verify", "unhealthyConditions")
# Where only one policy has such a key, its value is taken.
_OPTIONAL = (
    *(field.alias for field in Limits.model_fields.values()),
    *("approveAbove", "maintenanceWindows", "test", "collector", "matchers", "runbook", "checks"),
)


def strictest(one: Spec, other: Spec, size: int) -> tuple[Spec, list[str]]:
    """The combined policy for a pool of `size` nodes, and the keys in which neither is stricter."""
    faults, conflicts = sorted(one.conditions | other.conditions), list[str]()
    first, second = (_with_defaults(spec, faults, size) for spec in (one, other))
    combined = _combine(first, second, size, conflicts)
    conditions = [*combined["unhealthyConditions"].values()]
    # A condition of either policy may name a runbook that only that one has.
    own = {runbook["name"]: runbook for runbook in second["runbooks"] + first["runbooks"]}
    combined |= {"unhealthyConditions": conditions, "runbooks": [*own.values()]}
    return Spec.model_validate(combined), sorted({*conflicts})


def strictest_limits(one: Limits, other: Limits, size: int) -> Limits:
    return Limits.model_validate(_combine(one.model_dump(), other.model_dump(), size, []))


def _with_defaults(spec: Spec, faults: list[str], size: int) -> dict[str, Any]:
    """A key that is left out may stand for a limit, which must be compared too."""
    keys = spec.model_dump()
    keys["nodeHealingPolicy"]["maxUnavailable"] = str(
        spec.node_healing_policy.unavailable_limit(size)
    )
    keys["unhealthyConditions"] = {
        fault: condition.model_dump()
        | {
            "durationTime": format_duration(condition.act_after),
            "cordonAfter": format_duration(condition.hold_after),
            "runbook": spec.runbook(fault).name if fault in spec.conditions else None,
        }
        for fault in faults
        for condition in [spec.condition(fault)]
    }
    return keys


def _combine(one: Any, other: Any, size: int, conflicts: list[str]) -> Any:
    def nodes(share: str) -> int:
        return share_of(share, size, round_up=True)

    rules: dict[str, Callable[[Any, Any], Any]] = {
        **dict.fromkeys(("maxHealConcurrency", "maxHealNodesPerHour", "maxHealNodesPerDay"), min),
        **dict.fromkeys(("enableCheck", "enableHealing", "incidents"), min),
        **dict.fromkeys(("dryRun", "minNodeCoolingMinutes", "priority"), max),
        **dict.fromkeys(("maxUnavailable", "maxFaulted"), partial(min, key=nodes)),
        "minAvailable": partial(max, key=nodes),
        "approveAbove": partial(min, key=lambda impact: impact["gpus"]),
        "approve": lambda a, b: sorted({*a, *b}),
        **dict.fromkeys(
            ("durationTime", "cordonAfter", "stableFor", "within"), partial(max, key=parse_duration)
        ),
    }

    def merge(key: str, a: Any, b: Any) -> Any:
        if a == b:
            return a
        if key in _OPTIONAL and (a in (None, []) or b in (None, [])):
            return b if a in (None, []) else a
        if key in rules:
            return rules[key](a, b)
        if key in _SECTIONS or key in one.get("unhealthyConditions", ()):
            return {name: merge(name, a[name], b[name]) for name in a}
        conflicts.append(key)
        return a

    return merge("", one, other)
