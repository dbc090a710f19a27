"""`nodeward check`: tries each service and permission, and changes nothing."""

from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from nodeward.activities.metrics_probe import rules_in
from nodeward.adapters.cautions import cautions, nobody_is_told, slack_has_no_admin
from nodeward.adapters.history.check import check_history
from nodeward.adapters.metrics.cluster_label import cluster_label_problems
from nodeward.adapters.registry import Adapters, Services, open_adapters, open_services
from nodeward.adapters.schedulers.base import list_nodes
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.adapters.schedulers.kubernetes.resources import check_resources
from nodeward.adapters.temporal.connection import connect, ping
from nodeward.app.alert_path import check_alert_path, check_ports, running_state
from nodeward.app.coverage import coverage, reads_only_instances, sample
from nodeward.app.preview import effective_policy, if_live_now
from nodeward.config.certificates import presenting
from nodeward.config.drivers import redact, secrets_in
from nodeward.config.loading import own_policies, policies_of
from nodeward.config.models import Config
from nodeward.config.rules import wanted_fingerprint
from nodeward.errors import NodewardError, ServiceError
from nodeward.faults.gpus import TEMPERATURE
from nodeward.faults.health import expected_gpus
from nodeward.faults.readings import NO_TEMPERATURE
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import counted, did_you_mean, listing
from nodeward.policies.spec.policy import Spec
from nodeward.views.changed_defaults import CHANGED_DEFAULTS, REDFISH_DEFAULT, amd_is_acted_on
from nodeward.views.models import Coverage
from nodeward.views.sentences import text


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    subject: str
    message: str
    coverage: Sequence[Coverage] = ()


async def check(config: Config, policies: Mapping[str, Spec]) -> list[Finding]:
    own = own_policies(config)
    from_files = {**policies, **own}
    policies, problems = await check_resources(config, policies)
    wanted = wanted_fingerprint(config, from_files, policies.values())
    every = policies | own
    findings = [
        Finding("ok", "config", f"The config and these policies are valid: {', '.join(every)}.")
    ]
    findings += [Finding("ok", name, effective_policy(spec)) for name, spec in every.items()]
    if any(cluster.kubernetes for cluster in config.clusters):
        findings += [Finding("ok", "drains", said) for said in CHANGED_DEFAULTS]
    bmcs = [cluster.power_cycle.redfish for cluster in config.clusters if cluster.power_cycle]
    if any(redfish and not redfish.reset_type for redfish in bmcs):
        findings.append(Finding("ok", "powerCycle", REDFISH_DEFAULT))
    findings += [Finding("ok", "slack", said) for said in slack_has_no_admin(config)]
    if config.tls:
        presenting("tls", config.tls.cert_file, config.tls.key_file)
    findings += [Finding("error", "resources", problem) for problem in problems]
    if config.temporal:
        findings += await _try("temporal", _check_temporal(config), "It answers.")
    else:
        data = config.embedded_temporal.data_dir
        findings.append(
            Finding(
                "ok",
                "temporal",
                f"`nodeward serve` runs an embedded Temporal, with its data in {data}.",
            )
        )
    level, message = await check_history(config)
    findings.append(Finding(level, "history", message))
    first_to_share = next((one for one in config.clusters if not one.prometheus), None)
    for cluster in config.clusters:
        its = config.for_cluster(cluster)
        specs = policies_of(config, cluster) if cluster.policies else policies
        try:
            async with open_adapters(config, cluster) as adapters:
                findings += await _check_cluster(config, adapters, specs)
                if cluster.prometheus or cluster is first_to_share:
                    subject = f"{cluster.name} prometheus" if cluster.prometheus else "prometheus"
                    findings += await _check_metrics(adapters, subject)
                    mislabelled = await cluster_label_problems(its)
                    findings += [Finding("error", subject, p) for p in mislabelled]
                if wanted:
                    findings += await _check_alerts(its, adapters, wanted)
        except Exception as error:  # noqa: BLE001 - another package's driver may raise anything
            findings.append(Finding("error", cluster.name, _describe(error)))
    try:
        async with open_services(config) as services:
            findings += await _check_services(services)
    except Exception as error:  # noqa: BLE001
        findings.append(Finding("error", "services", _describe(error)))
    findings += [Finding("warning", "people", said) for said in nobody_is_told(config)]
    secrets = secrets_in([config.clusters, config.tickets, config.paging, config.job_owners])
    return [
        replace(f, message=redact(f.message, secrets)) if f.level == "error" else f
        for f in findings
    ]


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, NodewardError) else f"It failed with {error!r}."


async def _try(subject: str, problems: Awaitable[list[str]], all_well: str) -> list[Finding]:
    try:
        found = await problems
    except Exception as error:  # noqa: BLE001
        found = [_describe(error)]
    return [Finding("error", subject, p) for p in found] or [Finding("ok", subject, all_well)]


async def _check_temporal(config: Config) -> list[str]:
    if config.temporal:
        await ping(await connect(config.temporal))
    return []


async def _check_alerts(config: Config, adapters: Adapters, wanted: str) -> list[Finding]:
    rules = await rules_in(adapters.metrics, wanted)
    state = await running_state(config, adapters.cluster)
    verdicts = await check_ports(adapters.metrics, rules, state)
    verdicts += await check_alert_path(config, rules, state)
    return [Finding(level, f"{adapters.cluster} alerts", said) for level, said in verdicts]


async def _check_metrics(adapters: Adapters, subject: str) -> list[Finding]:
    if adapters.metrics:
        return await _try(subject, adapters.metrics.check(), "It has GPU readings.")
    return [
        Finding(
            "warning",
            subject,
            "No Prometheus is set, so verification cannot check GPU readings.",
        )
    ]


async def _check_services(services: Services) -> list[Finding]:
    findings = [Finding("warning", "tickets", "No tracker is set, so tickets stay in the engine.")]
    if services.tracker:
        findings = await _try("tickets", services.tracker.check(), "The tracker answers.")
    if services.chat:
        findings += await _try("slack", services.chat.check(), "The bot is in its channel.")
    if services.pager:
        findings += await _try("paging", services.pager.check(), "It answers. Nobody was paged.")
    if services.inboxes:
        findings += await _try("jobOwners", services.inboxes.check(), "Each destination answers.")
    for silences in dict.fromkeys(services.silences.values()):
        findings += await _try("alertmanager", silences.check(), "It answers.")
    return findings


async def _check_cluster(
    config: Config, adapters: Adapters, policies: Mapping[str, Spec]
) -> list[Finding]:
    name, steps = adapters.cluster, {step for spec in policies.values() for step in spec.steps}
    findings = await _try(
        name,
        adapters.scheduler.check(steps),
        "It answers, and nodeward has the permissions it needs.",
    )
    if findings[0].level == "error" and "RBAC" not in findings[0].message:
        return findings
    if any(spec.checks for spec in policies.values()) and not extras_of(adapters.scheduler).checks:
        findings.append(Finding("warning", name, text(Reason("ChecksNeedKubernetes"))))
    if config.job_owners and (owners := extras_of(adapters.scheduler).owners):
        findings += await _try(name, owners.check_destinations(), "It may read namespaces.")
    for step, driver in adapters.drivers.items():
        findings += await _try(f"{name} {step}", driver.check(), "Its driver is set up.")
    for action, runner in adapters.actions.items():
        # A policy applies to every cluster, but only some of them can run a pod.
        if not runner.action.pod_template or extras_of(adapters.scheduler).operations:
            findings += await _try(
                f"{name} {action}", runner.check(), "The action is ready to run."
            )
        else:
            findings.append(Finding("warning", f"{name} {action}", "Its pod needs Kubernetes."))
    try:
        nodes = await list_nodes(adapters.scheduler)
        (cluster,) = (one for one in config.clusters if one.name == name)
        findings += [Finding("warning", name, said) for said in cautions(cluster, nodes)]
        findings += [Finding("ok", name, said) for said in amd_is_acted_on(policies, nodes)]
        return (
            findings
            + _check_pools(name, nodes, policies)
            + _check_ladders(adapters, policies)
            + await _preview(config, adapters, nodes, policies)
        )
    except ServiceError as error:
        return [*findings, Finding("error", name, str(error))]


def _check_pools(cluster: str, nodes: list[Node], policies: Mapping[str, Spec]) -> list[Finding]:
    findings = []
    pools = {
        node.name: [
            name for name, spec in policies.items() if spec.node_selector.matches(node.labels)
        ]
        for node in nodes
    }
    for name, spec in policies.items():
        subject = f"{cluster}/{name}"
        members = [node for node in nodes if name in pools[node.name]]
        if not members:
            findings.append(Finding("warning", subject, "Its nodeSelector matches no node."))
            continue
        findings.append(Finding("ok", subject, f"It selects {len(members)} of {len(nodes)} nodes."))
        if spec.dry_run:
            findings.append(Finding("warning", subject, "It is a dry run, so no node is touched."))
        if shared := [node.name for node in members if len(pools[node.name]) > 1]:
            rivals = listing(sorted({other for node in shared for other in pools[node]} - {name}))
            message = (
                f"{rivals} also selects {listing(shared)}, so neither policy acts there. Change a "
                "nodeSelector."
            )
            findings.append(Finding("error", subject, message))
        if unknown := [
            n.name for n in members if not expected_gpus(n.whole_gpus, spec.verify.gpus)
        ]:
            message = f"No GPU is known on {listing(unknown)}. Set verify.gpus or gpuResources."
            findings.append(Finding("warning", subject, message))
        findings += [Finding("warning", subject, said) for said in _lacking_labels(spec, members)]
    return findings


def _lacking_labels(spec: Spec, nodes: list[Node]) -> Iterator[str]:
    known = {label for node in nodes for label in node.labels}
    for label in spec.topology_labels:
        if label not in known:
            yield (
                f"None of its nodes has the topology label {label}{did_you_mean(label, known)}, "
                "so limits and breakers for that label have no effect. Label the nodes, or "
                "correct the policy."
            )


def _check_ladders(adapters: Adapters, policies: Mapping[str, Spec]) -> list[Finding]:
    findings = []
    for name, spec in policies.items():
        used = [spec.runbook(fault) for fault, one in spec.conditions.items() if one.acts]
        for rung in (Step.POWER_CYCLE, Step.REPLACE):
            if rung in adapters.drivers:
                continue
            if names := sorted({runbook.name for runbook in used if rung in runbook.steps}):
                message = (
                    f"{rung} has no driver, so {listing(names)} would drain a node and then ask a "
                    f"person. Add {rung} to the cluster's config, or choose another runbook."
                )
                findings.append(Finding("warning", f"{adapters.cluster}/{name}", message))
            if names := sorted({runbook.name for runbook in used if rung in runbook.rungs}):
                message = (
                    f"{rung} has no driver, so the ladder of {listing(names)} skips it. Add "
                    f"{rung} to the cluster's config, or give the runbook a ladder without it."
                )
                findings.append(Finding("warning", f"{adapters.cluster}/{name}", message))
    return findings


async def _preview(
    config: Config, adapters: Adapters, nodes: list[Node], policies: Mapping[str, Spec]
) -> list[Finding]:
    findings: list[Finding] = []
    # A Prometheus that does not answer has a finding of its own.
    with suppress(ServiceError):
        for name, spec in policies.items():
            if members := [node for node in nodes if spec.node_selector.matches(node.labels)]:
                findings += await _check_coverage(config, adapters, name, spec, members)
        findings.append(Finding("ok", adapters.cluster, await if_live_now(config, adapters)))
    return findings


async def _check_coverage(
    config: Config, adapters: Adapters, pool: str, spec: Spec, members: list[Node]
) -> list[Finding]:
    subject, nodes = f"{adapters.cluster}/{pool}", await sample(adapters.metrics, members)
    # Without the shipped rules, a reading raises no fault.
    raising = nodes if config.shipped_rules else [(node, set()) for node, _ in nodes]
    rows = coverage(adapters.cluster, pool, spec, raising)
    warnings = []
    silent = [node.name for node, exported in nodes if exported.isdisjoint(TEMPERATURE)]
    if silent and adapters.metrics:
        warnings.append(f"On {listing(silent)}: {NO_TEMPERATURE}.")
    metrics = adapters.metrics
    if sliced := [n.name for n, _ in nodes if metrics and await reads_only_instances(metrics, n)]:
        warnings.append(
            f"On {listing(sliced)}, dcgm-exporter reads only MIG instances, and so misses Xids 79, "
            "119 and 120. Set DCGM_EXPORTER_DEVICES_STR=g."
        )
    unseen = [row.fault for row in rows if row.turn_on and not row.shown_on]
    if config.shipped_rules and (unseen := [f for f in unseen if spec.condition(f).acts]):
        warnings.append(
            f"It acts on {listing(unseen)}, which no sampled node can report. The notes under the "
            "table say how to enable them."
        )
    table = Finding(
        "ok", subject, f"Fault types, by a sample of {counted(len(nodes), 'node')}:", rows
    )
    return [table, *(Finding("warning", subject, warning) for warning in warnings)]
