"""For `nodeward check`: whether an alert would get from the rules to the coordinator."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from nodeward.adapters.alert_routes import has_no_alertmanager, route_problem
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.embedded import running_embedded
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.alert_rules.promql import NODE_NAMES
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.model.wording import moment, one_line
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.heartbeat import Rules
from nodeward.views.blindness import lacking_heartbeat, sends_heartbeat, slow_heartbeat, wrong_rules
from nodeward.views.changed_defaults import mend_ports_first, with_a_port_down
from nodeward.views.sentences import text

Verdict = tuple[Literal["ok", "warning", "error"], str]

_ASK_THE_ENGINE_FOR = 5.0


async def running_state(config: Config, cluster: str) -> State | None:
    """The coordinator's state, if an engine runs."""
    temporal = config.temporal or running_embedded(config.embedded_temporal)
    with suppress(ServiceError, TimeoutError):
        async with asyncio.timeout(_ASK_THE_ENGINE_FOR):
            workflows = Workflows(await connect(temporal), cluster) if temporal else None
            if workflows and await workflows.coordinator_run():
                return (await workflows.replica.read()).state
    return None


async def check_ports(metrics: Metrics | None, rules: Rules, state: State | None) -> list[Verdict]:
    """Prometheus is asked too, since the engine that runs may be the older one."""
    nodes = [*with_a_port_down(state)]
    with suppress(ServiceError):
        for labels, _ in await metrics.firing() if metrics and not sends_heartbeat(rules) else ():
            if labels.get("alertname") == RDMA_LINK_DOWN:
                names = filter(None, map(labels.get, (*NODE_NAMES, "instance")))
                nodes.append(one_line(next(names, "a node"), 253))
    return [("warning", said) for said in mend_ports_first(rules, nodes)]


async def check_alert_path(config: Config, rules: Rules, state: State | None) -> list[Verdict]:
    verdicts: list[Verdict] = []
    if wrong := wrong_rules(rules, state.heartbeat if state else None):
        verdicts.append(("error" if wrong.code == "RulesMissing" else "warning", text(wrong)))
    elif rules.loaded:
        verdicts.append(("ok", "Prometheus evaluates the rules of this release and config."))
    if sends_heartbeat(rules):
        verdicts.append(await _check_route(config, state))
    return verdicts


async def _check_route(config: Config, state: State | None) -> Verdict:
    now = time.time()
    lacking = lacking_heartbeat(state.heartbeat, state.cluster, now) if state else None
    if state and state.heartbeat and not lacking:
        if slow := slow_heartbeat(state.heartbeat, now):
            return "warning", text(slow)
        return "ok", f"The heartbeat alert reached the engine at {moment(state.heartbeat.at)}."
    if config.prometheus and await has_no_alertmanager(config.prometheus):
        return (
            "error",
            "Prometheus sends to no Alertmanager. Add one under its `alerting` key.",
        )
    problem = await route_problem(config.alertmanager) if config.alertmanager else None
    if problem or lacking:
        return "error", problem or text(lacking)
    if problem is None:
        return "warning", (
            "It is not confirmed that Alertmanager has a route to nodeward. Check again while "
            f"`nodeward serve` runs{'' if config.alertmanager else ', or set alertmanager.url'}."
        )
    return (
        "ok",
        "Alertmanager has a route for the alerts. `nodeward status` will show if they arrive.",
    )
