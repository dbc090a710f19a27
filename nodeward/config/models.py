"""The keys of nodeward.yaml."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from nodeward.config.actions import SiteActions
from nodeward.config.connections import (
    Alertmanager,
    HttpService,
    LogFormat,
    ReceiverTls,
    TemporalSecurity,
)
from nodeward.config.drivers import POWER_DRIVERS, SCHEDULERS, DriverChoice
from nodeward.config.fields import (
    Address,
    Arguments,
    Labels,
    LocalPath,
    Port,
    PublicUrl,
    Token,
    is_loopback,
    one_or_many,
    split_address,
)
from nodeward.config.history import HistoryDatabase
from nodeward.config.job_owners import Destination
from nodeward.config.paging import Paging
from nodeward.config.power import Azure, AzureStop, Ec2, Ec2Stop, Gce, GceStop, Ipmi, Redfish, Ssh
from nodeward.config.proxy import TrustedProxy
from nodeward.config.roles import PersonalToken, Role, admin_unless_block
from nodeward.config.schedulers import GridEngine, RebootBySlurm, Slurm, Yarn
from nodeward.config.slack import Slack
from nodeward.config.tickets import Tickets
from nodeward.faults.thresholds import Thresholds
from nodeward.model.fields import Duration, Name, Section
from nodeward.policies.fleet.messages import FleetRules
from nodeward.policies.spec.budgets import FleetBreaker, HealLimits, Limits

_BUSYBOX = "busybox:1.37.0"
_NODE_LABELS = ["node", "kubernetes_node", "Hostname", "hostname"]


class Temporal(TemporalSecurity):
    address: Address
    """The frontend's gRPC address."""
    namespace: str = "default"
    """The Temporal namespace. It must exist."""


class EmbeddedTemporal(Section):
    data_dir: LocalPath = Field(default=Path("nodeward-data"), validate_default=True)
    """Stores all incidents and budget usage. If the config is read-only, the default is
    `$NODEWARD_DATA`, which the image sets."""
    ui_port: Port | None = None
    """The port of its web UI, on loopback. Default: 8233, or any free port if that is taken."""

    @field_validator("data_dir")
    @classmethod
    def _can_be_made(cls, folder: Path) -> Path:
        if folder.name != "nodeward-data" or os.access(folder.parent, os.W_OK):
            return folder
        # Data that is there already must never be left behind.
        return folder if os.access(folder, os.F_OK) else Path(os.getenv("NODEWARD_DATA") or folder)


class Prometheus(HttpService):
    node_labels: Labels = _NODE_LABELS
    """The series labels that may name the node, in order."""


class Kubernetes(Section):
    kubeconfig: LocalPath | None = None
    """The kubeconfig file. Default: the pod's service account, never `~/.kube/config`."""
    context: str | None = None
    """The kubeconfig's context. Default: its current one."""
    namespace: Name = "nodeward"
    """Holds the `nodeward-pause` ConfigMap, and the pods for tests, evidence and GPU resets."""
    gpu_resources: list[str] = [
        *("nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*"),
        *("amd.com/gpu", "amd.com/*_nps*"),
    ]
    """The resources that count as GPUs, and must be back after a heal. `*` matches any text."""
    rdma_resources: list[str] = [
        "rdma/*",
        "nvidia.com/*rdma*",
        "nvidia.com/hostdev*",
        "vpc.amazonaws.com/efa",
    ]
    """The resources that count as RDMA devices. A node must have them back after a heal."""
    reset_image: str = _BUSYBOX
    """The image for GPU resets. It needs `sh` and `nsenter`."""
    node_healers: bool = False
    """Also read policies from this cluster's NodeHealer resources. Only one cluster may set
    this."""
    healing_tasks: bool = False
    """Show this cluster's open incidents as HealingTask resources."""


class RebootPod(Section):
    namespace: Name = "nodeward"
    """Where the pod runs. It must exist, and allow privileged pods."""
    image: str = _BUSYBOX
    """It needs `sh`, `date`, and whatever `command` runs."""
    command: Arguments = ["nsenter", "-t", "1", "-m", "--", "systemctl", "reboot"]
    """Reboots the machine. It runs in the host's PID namespace."""
    priority_class_name: str = "system-node-critical"
    """Lets the pod start on a node that is short of memory or pod slots. `""` sets none."""
    image_pull_secrets: list[Name] = []
    """The image pull secrets in that namespace."""


class _Driver(DriverChoice):
    """A choice of exactly one driver, of which `command` is always on offer."""

    group = POWER_DRIVERS
    common = ("timeout",)

    command: Arguments | None = None
    """Your program and its arguments. It runs in the config's folder, without a shell.
    Placeholders: `{node}`, `{cluster}`, `{providerID}`."""
    timeout: Duration = Field(default=60.0, gt=0)
    """The time limit for a `command`, `ssh`, `redfish`, `ipmi` or cloud request."""

    @model_validator(mode="after")
    def _is_one_driver(self) -> Self:
        if len(self.drivers) > 1 or not (self.drivers or isinstance(self, Reboot)):
            raise ValueError(f"give only one of {', '.join(self.driver_keys())}")
        named = {name for arg in self.command or [] for name in re.findall(r"\{(\w+)\}", arg)}
        for name in sorted(named - {"node", "cluster", "providerID"}):
            raise ValueError(
                f"{{{name}}} is unknown. Allowed: {{node}}, {{cluster}}, {{providerID}}"
            )
        if self.command and not named - {"cluster"}:
            raise ValueError("the command must name {node}, or it would reboot the wrong machine")
        return self


class Reboot(_Driver):
    """With no driver named, it is the scheduler's own: the pod, or Slurm."""

    pod: RebootPod | None = None
    """Reboot with a privileged one-shot pod on the node. Kubernetes only."""
    ssh: Ssh | None = None
    """Reboot over SSH."""
    slurm: RebootBySlurm | None = None
    """Have slurmd run the `RebootProgram` of `slurm.conf`. Slurm only."""
    ec2: Ec2 | None = None
    """Reboot the EC2 instance."""
    gce: Gce | None = None
    """Reset the Compute Engine instance, without a clean shutdown."""
    azure: Azure | None = None
    """Restart the Azure machine."""


class PowerCycle(_Driver):
    redfish: Redfish | None = None
    """Use the BMC's Redfish API."""
    ipmi: Ipmi | None = None
    """Use `ipmitool`."""
    ec2: Ec2Stop | None = None
    """Stop the EC2 instance, and start it again."""
    gce: GceStop | None = None
    """Stop the Compute Engine instance, and start it again."""
    azure: AzureStop | None = None
    """Stop the Azure machine, and start it on another host."""


class Replace(_Driver):
    delete: Literal["Node", "NodeClaim"] | None = None
    """Delete this Kubernetes object, and leave the machine to a controller such as Karpenter."""
    ec2: Ec2 | None = None
    """Have its Auto Scaling group terminate the instance, and launch another."""
    gce: Gce | None = None
    """Have its managed instance group create the instance again."""
    azure: Azure | None = None
    """Have its scale set reimage the machine, which stays on its host."""


class Cluster(DriverChoice):
    group = SCHEDULERS
    common = (
        *("name", "cluster_label", "node_names", "reboot", "power_cycle", "replace", "limits"),
        *("prometheus", "alertmanager", "policies"),
    )

    name: Name
    """Do not change it: it is part of every workflow ID."""
    cluster_label: str | None = Field(default=None, min_length=1)
    """The value of the `cluster` label on its alerts and series. Those without the label are used
    too. Default: `name`."""
    kubernetes: Kubernetes | None = None
    """A Kubernetes cluster. Set exactly one scheduler: this, `slurm`, `gridengine`, `yarn`, or one
    that another package adds."""
    slurm: Slurm | None = None
    """A Slurm cluster."""
    gridengine: GridEngine | None = None
    """A Grid Engine cluster. It needs `reboot.ssh` or `reboot.command`."""
    yarn: Yarn | None = None
    """A YARN cluster. It needs `reboot.ssh` or `reboot.command`."""
    node_names: Annotated[list[str], Field(min_length=1), BeforeValidator(one_or_many)] = ["*"]
    """Patterns that cover all its nodes, such as `hpc-*`. While its nodes cannot be listed, a
    matching alert that names no cluster waits."""
    reboot: Annotated[
        Reboot, BeforeValidator(lambda v: {v: {}} if v in ("pod", "slurm") else v)
    ] = Field(default={}, validate_default=True)
    """How to reboot a node. Set one driver. Default: `pod` on Kubernetes, `slurm` on Slurm."""
    power_cycle: PowerCycle | None = None
    """How to power-cycle a node. Set one driver. Without it, ladders skip this rung."""
    replace: Replace | None = None
    """How to replace a node. Set one driver."""
    limits: Limits = Limits()
    """Extra limits across all pools of the cluster. An unset limit does not apply."""
    prometheus: Prometheus | None = None
    """Used in place of the top-level one."""
    alertmanager: Alertmanager | None = None
    """Used in place of the top-level one."""
    policies: Annotated[list[LocalPath], BeforeValidator(one_or_many)] = []
    """Used in place of the top-level files and the NodeHealer resources."""

    @property
    def label_value(self) -> str:
        return self.cluster_label or self.name

    @model_validator(mode="after")
    def _has_one_scheduler(self) -> Self:
        if len(self.drivers) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.driver_keys())}")
        if not self.kubernetes and (self.reboot.pod or (self.replace and self.replace.delete)):
            raise ValueError("the pod and delete drivers need a kubernetes cluster")
        if self.policies and self.kubernetes and self.kubernetes.node_healers:
            raise ValueError("a cluster with its own policies cannot set kubernetes.nodeHealers")
        if self.reboot.slurm and not self.slurm:
            raise ValueError("reboot: slurm needs a slurm cluster")
        if not (self.reboot.drivers or self.kubernetes or self.slurm):
            raise ValueError("this scheduler cannot reboot a node, so give reboot: ssh or command")
        return self


class PublicUrls(Section):
    """Where people's browsers find things, for the links in messages."""

    fleet_page: PublicUrl | None = None
    """The public URL of the fleet page."""
    temporal_ui: PublicUrl | None = None
    """The public URL of the Temporal UI."""


class Access(Section):
    """All that an operator command needs from the config."""

    listen: Address = "127.0.0.1:8080"
    """Serves the webhooks, the API and the fleet page. A non-loopback address needs `webhookToken`,
    and `apiToken` or `personalTokens`."""
    api_token: Token | None = None
    """A shared admin token for the commands, the API and the fleet page. Its users state their own
    name."""
    tls: ReceiverTls | None = None
    """Serve everything at `listen` over HTTPS."""

    @property
    def url(self) -> str:
        host, port = split_address(self.listen)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104
        scheme = "https" if self.tls else "http"
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class Config(Access):
    webhook_token: Token | None = None
    """The bearer token that Alertmanager must send."""
    personal_tokens: dict[str, Annotated[PersonalToken, BeforeValidator(admin_unless_block)]] = {}
    """A token for each person or team, whose name is recorded. `name: token` makes an admin."""
    trusted_proxy: TrustedProxy | None = None
    """A sign-in proxy that sends the user's name in a header."""
    rack_label: str | None = None
    """The node label that groups nodes on the fleet page. Default: a label whose last segment is
    `rack`, `rack-id` or `zone`, in that order."""
    node_labels: Labels = [*_NODE_LABELS, "instance"]
    """The alert labels that may name the node, in order. They must not name two different nodes."""
    temporal: Temporal | None = None
    """Your own Temporal server, or Temporal Cloud. Default: an embedded server."""
    embedded_temporal: EmbeddedTemporal = Field(default={}, validate_default=True)
    """The server that runs when `temporal` is not set."""
    history: HistoryDatabase = HistoryDatabase()
    """The database of finished incidents, for reports."""
    prometheus: Prometheus | None = None
    """The source of GPU metrics. Without it, verification checks no GPU metrics."""
    alertmanager: Alertmanager | None = None
    """Used for silences during reboots, and by `nodeward check` to test the route."""
    shipped_rules: bool = True
    """Expect the heartbeat of `nodeward rules` from Prometheus. Set `false` if you use only node
    conditions or your own alerts."""
    log_format: LogFormat = "text"
    """`json` writes one object per line."""
    thresholds: Thresholds = Thresholds()
    """The readings that count as a fault. After a change, load `nodeward rules` again."""
    clusters: list[Cluster] = Field(min_length=1)
    """The clusters to heal."""
    limits: HealLimits | None = None
    """Extra limits across all clusters. An unset limit does not apply."""
    breaker: FleetBreaker | None = None
    """An extra breaker across all clusters. It stops every pool that has a faulty node."""
    policies: Annotated[list[LocalPath], BeforeValidator(one_or_many)] = []
    """Policy files, or folders of them. They apply to each cluster that has none of its own.
    Required for those, unless a cluster sets `kubernetes.nodeHealers`."""
    actions: SiteActions = {}
    """Your own programs, by name, which policies can use as steps."""
    tickets: Tickets = Tickets()
    """The ticket tracker. Set only one. Without it, tickets stay in the engine."""
    slack: Slack | None = None
    """Post each incident to a Slack channel, and take approvals there."""
    paging: Paging | None = None
    """Where to page when a person is needed. Set only one."""
    job_owners: dict[Name, Destination] = {}
    """Where to report evicted jobs. A namespace chooses an entry with the annotation
    `nodeward.dev/notify`."""
    links: PublicUrls = PublicUrls()
    """Public URLs for links in messages."""
    audit_log: LocalPath | None = None
    """The audit log file. You can rotate it. Default: standard output."""
    dry_run: bool = False
    """Force a dry run for every policy."""
    folder: LocalPath = Field(default=Path(), validate_default=True, exclude=True)
    """Where the file lies. nodeward fills this in, and runs its commands there."""

    @property
    def fleet(self) -> FleetRules | None:
        if not (self.limits or self.breaker):
            return None
        limits = Limits.model_validate(self.limits.model_dump(by_alias=True) if self.limits else {})
        return FleetRules([cluster.name for cluster in self.clusters], limits, self.breaker)

    def for_cluster(self, cluster: Cluster) -> Self:
        """With the cluster's own Prometheus and Alertmanager in place of the top-level ones."""
        own = {"prometheus": cluster.prometheus, "alertmanager": cluster.alertmanager}
        return self.model_copy(update={key: value for key, value in own.items() if value})

    @property
    def action_names(self) -> dict[str, bool]:
        """All that a policy is checked against: each action's name, and if it disturbs jobs."""
        return {name: action.disturbs_jobs for name, action in self.actions.items()}

    @property
    def takes_node_healers(self) -> list[str]:
        """The clusters whose NodeHealer resources are policies."""
        return [c.name for c in self.clusters if c.kubernetes and c.kubernetes.node_healers]

    @model_validator(mode="after")
    def _has_policies(self) -> Self:
        has_own = all(cluster.policies for cluster in self.clusters)
        if not (self.policies or self.takes_node_healers or has_own):
            raise ValueError("policies is required, unless a cluster sets kubernetes.nodeHealers")
        if len(self.takes_node_healers) > 1:
            raise ValueError("set nodeHealers in one cluster only: a policy applies to all of them")
        return self

    @model_validator(mode="after")
    def _has_slack_for_owners(self) -> Self:
        if not self.slack and any(one.slack_channel for one in self.job_owners.values()):
            raise ValueError("jobOwners has a slackChannel, which needs the slack section")
        return self

    @model_validator(mode="after")
    def _roles_hold(self) -> Self:
        groups = self.trusted_proxy.groups if self.trusted_proxy else {}
        if groups and not (self.api_token or self.personal_tokens):
            raise ValueError(
                "trustedProxy.groups needs apiToken or personalTokens. With no token, every "
                "program on this machine is an admin"
            )
        for name, grant in (*self.personal_tokens.items(), *groups.items()):
            for unknown in sorted({*(grant.clusters or ())} - {c.name for c in self.clusters}):
                raise ValueError(
                    f'the role of {name} names the cluster "{unknown}", which is not in clusters'
                )
        tokens = [self.api_token, self.webhook_token]
        tokens += (personal.token for personal in self.personal_tokens.values())
        for name, personal in self.personal_tokens.items():
            is_limited = personal.role is not Role.ADMIN or personal.is_narrowed
            if is_limited and tokens.count(personal.token) > 1:
                raise ValueError(
                    f"the token of {name} is used twice, so its role cannot be enforced. Give "
                    "each person a different token"
                )
        return self

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        guarded = self.webhook_token and (self.api_token or self.personal_tokens)
        if not guarded and not is_loopback(split_address(self.listen)[0]):
            raise ValueError(
                f"listen is {self.listen}, where anybody could order a reboot. "
                "Set webhookToken and apiToken, or listen on 127.0.0.1"
            )
        names = [cluster.name for cluster in self.clusters]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'clusters has two entries named "{twice[0]}"')
        values = [cluster.label_value for cluster in self.clusters]
        if twice := [value for value in values if values.count(value) > 1]:
            raise ValueError(f'two clusters have the clusterLabel "{twice[0]}". Give each its own')
        return self
