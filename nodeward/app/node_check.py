"""`nodeward check --node`: logs in to one node's BMC and SSH, and changes nothing."""

from collections.abc import Awaitable
from dataclasses import replace
from pathlib import Path

from nodeward.adapters.power.addresses import from_template
from nodeward.adapters.power.base import Probes
from nodeward.adapters.power.identity import request_for
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.adapters.registry import Adapters, open_adapters
from nodeward.adapters.schedulers.base import list_nodes
from nodeward.app.checks import Finding
from nodeward.config.drivers import redact, secrets_in
from nodeward.config.models import Cluster, Config
from nodeward.config.power import SshToEachNode
from nodeward.errors import NodewardError
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line


async def check_node(config: Config, name: str) -> list[Finding]:
    """`name` is NODE, for that node in every cluster that has one, or CLUSTER/NODE."""
    only, _, node = name.rpartition("/")
    findings = []
    for cluster in (one for one in config.clusters if only in ("", one.name)):
        try:
            async with open_adapters(config, cluster) as adapters:
                findings += await check_in_cluster(cluster, adapters, node, config.folder)
        except NodewardError as error:
            findings.append(Finding("error", cluster.name, str(error)))
    secrets = secrets_in([config.clusters])
    return [
        replace(f, message=redact(f.message, secrets)) if f.level == "error" else f
        for f in findings
    ] or [Finding("error", one_line(name), "No cluster has a node of this name.")]


async def check_in_cluster(
    cluster: Cluster, adapters: Adapters, name: str, folder: Path
) -> list[Finding]:
    nodes = await list_nodes(adapters.scheduler)
    if not (node := next((one for one in nodes if one.name == name), None)):
        return []
    subject, request = f"{cluster.name}/{name}", request_for(node, node.boot_id, 0, nodes)
    twin = request.twins.get("bmc") or request.twins.get("provider_id")
    findings = []
    for step, driver in adapters.drivers.items():
        if twin and step is not Step.REBOOT:
            message = f"{twin} gives the same BMC address or provider ID. Correct one of the two."
            findings.append(Finding("error", f"{subject} {step}", message))
        elif isinstance(driver, Probes):
            findings.append(await _try(f"{subject} {step}", driver.probe(request)))
    batch = cluster.slurm or cluster.gridengine or cluster.yarn
    if batch and batch.hosts and batch.hosts.ssh:
        logging_in = _log_in(batch.hosts.ssh, name, folder, batch.timeout)
        findings.append(await _try(f"{subject} hosts.ssh", logging_in))
    nothing = "No `ssh`, BMC or cloud driver is set for this node, so nothing was tested."
    return findings or [Finding("warning", subject, nothing)]


async def _log_in(login: SshToEachNode, node: str, folder: Path, limit: float) -> str:
    host = from_template(login.host, node)
    await SshClient(login, folder).log_in(host, limit)
    return f"{host} has the right host key, and accepts the login."


async def _try(subject: str, probe: Awaitable[str]) -> Finding:
    try:
        return Finding("ok", subject, await probe)
    except NodewardError as error:
        return Finding("error", subject, str(error))
