"""For `nodeward check`: the policy in force, what it cannot detect, and what it would do now."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from nodeward.activities.node_cache import NodeCache
from nodeward.activities.readings import read
from nodeward.adapters.registry import Adapters
from nodeward.alert_rules.recordings import NOW
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.faults.catalog import FAULTS
from nodeward.faults.conditions import TYPES, has_older_detector
from nodeward.faults.readings import NO_READINGS
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.nodes import Node
from nodeward.model.wording import counted, listing
from nodeward.policies.coordinator import alerts, node_changes
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import Setup, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import Condition
from nodeward.server.alertmanager import read_alert
from nodeward.server.routing import Router
from nodeward.views.status import status_of

_NODES_TO_SAMPLE = 10
_MOST_LINES = 30


def effective_policy(spec: Spec) -> str:
    """Every default filled in: a line for each fault type, then one for each other section."""
    lines = [f"{c.type}: {_handling(spec, c)}" for c in spec.conditions.values()]
    sections = spec.model_dump(exclude={"unhealthy_conditions", "runbooks"}, exclude_none=True)
    lines += [f"{key}: {_flow(value)}" for key, value in sections.items() if value not in ([], {})]
    return "\n".join(["In force:", *lines])


async def blind_spots(adapters: Adapters, spec: Spec, nodes: Sequence[Node]) -> list[str]:
    """The fault types that a few of these nodes could not show, and what each one lacks."""
    lacking: defaultdict[str, list[str]] = defaultdict(list)
    now = time.time()
    checked = [fault for fault in FAULTS if spec.condition(fault).enable_check]
    for node in [node for node in nodes if node.ready][:_NODES_TO_SAMPLE]:
        by_monitor = _raised_on(node, spec)
        if has_older_detector(node.conditions):
            older = "the GPU problem detector is an older release's, and trusts single samples"
            lacking[f"{older}. Apply deploy/node-problem-detector again"].append(node.name)
        readings = await read(adapters.metrics, node.name, checked, 0) if adapters.metrics else None
        if not (readings and readings.cards):
            unseen = listing([f for f in checked if f not in by_monitor], most=len(FAULTS))
            why = NO_READINGS if readings else "no prometheus is set"
            if unseen:
                lacking[f"{why}, and no node condition shows {unseen}"].append(node.name)
            continue
        if adapters.metrics and not await adapters.metrics.series(
            node.name, [NOW], now - 5 * MINUTE, now
        ):
            unloaded = (
                "Prometheus does not evaluate `nodeward rules`, so only alerts of your own fire"
            )
            lacking[unloaded].append(node.name)
        for fault in checked:
            if fault not in by_monitor and (missing := readings.missing(fault)):
                lacking[f"{fault} {missing}"].append(node.name)
    return [f"On {listing(names)}: {text}." for text, names in lacking.items()]


async def if_live_now(config: Config, adapters: Adapters) -> str:
    """A dry run of the real coordinator, on what fires now, with every budget unspent."""
    inventory, now = adapters.scheduler.inventory, time.time()
    policies = LivePolicies(config)
    policies.specs = {n: s.model_copy(update={"dry_run": True}) for n, s in policies.specs.items()}
    node_cache = NodeCache(inventory, policies, Setup(limits=adapters.limits))
    router = Router({adapters.cluster: inventory}, config, policies)
    state, batch = State(adapters.cluster), alerts.Batch()
    for labels, since in await adapters.metrics.firing() if adapters.metrics else []:
        began = datetime.fromtimestamp(since, UTC).isoformat()
        _, item = router.route(read_alert({"labels": labels, "startsAt": began}, "firing"))
        if isinstance(item, Alert):
            batch.alerts.append(item)
        elif item.alert.fault:
            batch.unmatched.append(item)
    alerts.receive(state, batch, now)
    # A shortage of GPUs counts only once it has lasted, and this is a single look.
    state.short_since = dict.fromkeys(inventory.nodes, now - MINUTE)
    node_changes.sync(state, node_cache.view(), now)
    Rounds(state).decide(now)
    status = status_of(state, now)
    lines = [
        f"{i.node} ({listing(i.faults)}): {i.waiting_for}" for i in status.incidents[:_MOST_LINES]
    ]
    if (more := len(state.incidents) - len(lines)) > 0:
        lines.append(f"and {counted(more, 'more node')}")
    lines += [
        f"{one.alert} is not acted on: {one.reason}" for one in status.unmatched[:_MOST_LINES]
    ]
    seen = "alerts and node conditions" if adapters.metrics else "node conditions"
    if not lines:
        return f"Going live would do nothing now: its {seen} show no fault."
    return "\n".join([f"Going live now, by its {seen}:", *lines])


def _raised_on(node: Node, spec: Spec) -> set[str]:
    """The fault types that a monitor on this node has a condition for."""
    kinds = (TYPES.get(condition.type) for condition in node.conditions)
    return {kind.fault for kind in kinds if kind and kind.source in spec.condition_sources}


def _handling(spec: Spec, condition: Condition) -> str:
    if not condition.acts:
        return "only reported" if condition.enable_check else "ignored"
    runbook, asks = spec.runbook(condition.type), condition.needs_approval
    steps, rungs = (
        ", ".join(f"{step} (once approved)" if step in asks else step for step in part)
        for part in (runbook.after_cordon, runbook.rungs)
    )
    hold, act = format_duration(condition.hold_after), format_duration(condition.act_after)
    asked = " (once approved)" if "cordon" in condition.approve else ""
    parts = [
        f"cordon{asked} after {hold}",
        f"after {act}: {steps}",
        rungs and f"failing that: {rungs}",
    ]
    parts.append(f"drain mode {condition.drain}" if condition.drain else "")
    parts.append(f"approveAbove {condition.approve_above.gpus}" if condition.approve_above else "")
    return "; ".join([*filter(None, parts), f"priority {condition.priority}"])


def _flow(value: object) -> str:
    if isinstance(value, dict):
        kept = (f"{key}: {_flow(inner)}" for key, inner in value.items() if inner not in ([], {}))
        return f"{{{', '.join(kept)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
