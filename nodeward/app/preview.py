"""For `nodeward check`: the policy in force, and what it would do now."""

import time
from datetime import UTC, datetime

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.registry import Adapters
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.wording import counted, listing
from nodeward.policies.coordinator import alerts, node_changes
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import Setup, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import Condition
from nodeward.server.alertmanager import read_alert
from nodeward.server.heartbeats import is_heartbeat
from nodeward.server.routing import Router
from nodeward.views.status import status_of

_MOST_LINES = 30


def effective_policy(spec: Spec) -> str:
    """Every default filled in: a line for each fault type, then one for each other section."""
    lines = [f"{c.type}: {_handling(spec, c)}" for c in spec.conditions.values()]
    sections = spec.model_dump(exclude={"unhealthy_conditions", "runbooks"}, exclude_none=True)
    lines += [f"{key}: {_flow(value)}" for key, value in sections.items() if value not in ([], {})]
    return "\n".join(["In force:", *lines])


async def if_live_now(config: Config, adapters: Adapters) -> str:
    """A dry run of the real coordinator, on what fires now, with every budget unspent."""
    inventory, now = adapters.scheduler.inventory, time.time()
    policies = LivePolicies(config.model_copy(update={"dry_run": True}))
    if adapters.metrics:
        inventory.boots.recall(await adapters.metrics.boot_times(), now)
    node_cache = NodeCache(inventory, policies.of(adapters.cluster), Setup(limits=adapters.limits))
    router = Router({adapters.cluster: inventory}, config, policies)
    state, batch = State(adapters.cluster), alerts.Batch()
    for labels, since in await adapters.metrics.firing() if adapters.metrics else []:
        began = datetime.fromtimestamp(since, UTC).isoformat()
        incoming = read_alert({"labels": labels, "startsAt": began}, "firing")
        item = None if is_heartbeat(incoming) else router.route(incoming)[1]
        if isinstance(item, Alert):
            batch.alerts.append(item)
        elif item and item.alert.fault:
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
        rungs and f"if that fails: {rungs}",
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
