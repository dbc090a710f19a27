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
from nodeward.policies.spec.budgets import Limits

_BUSYBOX = "busybox:1.37.0"
_NODE_LABELS = ["node", "kubernetes_node", "Hostname", "hostname"]


class Temporal(TemporalSecurity):
    address: Address
    """The frontend's gRPC address."""
    namespace: str = "default"
    """The Temporal namespace of nodeward's workflows. It must exist."""


class EmbeddedTemporal(Section):
    data_dir: LocalPath = Field(default=Path("nodeward-data"), validate_default=True)
    """The folder of its database, which holds every incident and the spent budgets. Beside a
    read-only config, the default gives way to `$NODEWARD_DATA`, which the image sets."""
    ui_port: Port | None = None
    """The port of its web UI, on loopback. Left out: 8233 if that is free, or else any."""

    @field_validator("data_dir")
    @classmethod
    def _can_be_made(cls, folder: Path) -> Path:
        if folder.name != "nodeward-data" or os.access(folder.parent, os.W_OK):
            return folder
        # Data that is there already must never be left behind.
        return folder if os.access(folder, os.F_OK) else Path(os.getenv("NODEWARD_DATA") or folder)


class Prometheus(HttpService):
    node_labels: Labels = _NODE_LABELS
    """The labels of its series that may name the node, in order."""


class Kubernetes(Section):
    kubeconfig: LocalPath | None = None
    """The file with the cluster's address and credentials. Left out: the pod's service account,
    and never `~/.kube/config`."""
    context: str | None = None
    """The kubeconfig's context. Left out: its current one."""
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
    """The resources that count as RDMA devices. Those that a node had must be back too."""
    reset_image: str = _BUSYBOX
    """The image of the pod that resets a GPU. It needs `sh` and `nsenter`."""
    node_healers: bool = False
    """Also take policies from this cluster's NodeHealer resources. One cluster at most."""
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
    """Lets a node that is short of memory or pods admit this one. `""` sets none."""
    image_pull_secrets: list[Name] = []
    """The secrets in that namespace with which to pull the image."""


class _Driver(DriverChoice):
    """A choice of exactly one driver, of which `command` is always on offer."""

    group = POWER_DRIVERS
    common = ("timeout",)

    command: Arguments | None = None
    """Your own program and its arguments, run with no shell in the config's folder. `{node}`,
    `{cluster}` and `{providerID}` are filled in."""
    timeout: Duration = Field(default=60.0, gt=0)
    """How long a `command`, `ssh`, `redfish`, `ipmi` or cloud driver has to send its request."""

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
    """Log in to the node, and run a reboot command there."""
    slurm: RebootBySlurm | None = None
    """Have slurmd run the `RebootProgram` of `slurm.conf`. Slurm only."""
    ec2: Ec2 | None = None
    """Have EC2 reboot the instance."""
    gce: Gce | None = None
    """Have Compute Engine reset the instance, with no clean shutdown."""
    azure: Azure | None = None
    """Have Azure restart the machine."""


class PowerCycle(_Driver):
    redfish: Redfish | None = None
    """Reset the machine through its BMC's Redfish API."""
    ipmi: Ipmi | None = None
    """Power-cycle the machine through its BMC, with `ipmitool`."""
    ec2: Ec2Stop | None = None
    """Stop the EC2 instance, and start it again."""
    gce: GceStop | None = None
    """Stop the Compute Engine instance, and start it again."""
    azure: AzureStop | None = None
    """Have Azure stop the machine, and start it on another host."""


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
    common = ("name", "cluster_label", "node_names", "reboot", "power_cycle", "replace", "limits")

    name: Name
    """Part of every workflow ID, so keep it."""
    cluster_label: str | None = Field(default=None, min_length=1)
    """The value of the `cluster` label on its alerts and series. Those with another value are not
    used, and those with no such label are. Left out: its `name`."""
    kubernetes: Kubernetes | None = None
    """A Kubernetes cluster. Give exactly one of this, `slurm`, `gridengine`, `yarn` and the
    schedulers that other packages add."""
    slurm: Slurm | None = None
    """A Slurm cluster."""
    gridengine: GridEngine | None = None
    """A Grid Engine cluster. It needs `reboot.ssh` or `reboot.command`."""
    yarn: Yarn | None = None
    """A YARN cluster. It needs `reboot.ssh` or `reboot.command`."""
    node_names: Annotated[list[str], Field(min_length=1), BeforeValidator(one_or_many)] = ["*"]
    """Patterns, such as `hpc-*`, that cover all its nodes. While it cannot be listed, an alert that
    names no cluster waits if its node matches one."""
    reboot: Annotated[
        Reboot, BeforeValidator(lambda v: {v: {}} if v in ("pod", "slurm") else v)
    ] = Field(default={}, validate_default=True)
    """The one driver that reboots a node. Left out: `pod` on Kubernetes, and `slurm` on Slurm."""
    power_cycle: PowerCycle | None = None
    """The one driver that power-cycles a node. Left out, a ladder skips that rung."""
    replace: Replace | None = None
    """The one driver that replaces a node, where a runbook says so."""
    limits: Limits = Limits()
    """Limits across all the cluster's pools, on top of their own. One left out does not apply."""

    @property
    def label_value(self) -> str:
        return self.cluster_label or self.name

    @model_validator(mode="after")
    def _has_one_scheduler(self) -> Self:
        if len(self.drivers) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.driver_keys())}")
        if not self.kubernetes and (self.reboot.pod or (self.replace and self.replace.delete)):
            raise ValueError("the pod and delete drivers need a kubernetes cluster")
        if self.reboot.slurm and not self.slurm:
            raise ValueError("reboot: slurm needs a slurm cluster")
        if not (self.reboot.drivers or self.kubernetes or self.slurm):
            raise ValueError("this scheduler cannot reboot a node, so give reboot: ssh or command")
        return self


class PublicUrls(Section):
    """Where people's browsers find things, for the links in messages."""

    fleet_page: PublicUrl | None = None
    """Where people's browsers find the fleet page."""
    temporal_ui: PublicUrl | None = None
    """Where people's browsers find the Temporal UI."""


class Access(Section):
    """All that an operator command needs from the config."""

    listen: Address = "127.0.0.1:8080"
    """Where the webhooks, the API and the fleet page are served. Any address but loopback needs
    `webhookToken`, and `apiToken` or `personalTokens`."""
    api_token: Token | None = None
    """The shared token for the commands, the API and the fleet page. Its users are admins, and
    state their name."""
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
    """The bearer token that Alertmanager must send with its alerts."""
    personal_tokens: dict[str, Annotated[PersonalToken, BeforeValidator(admin_unless_block)]] = {}
    """A token for each person or team, whose name is recorded. `name: token` makes an admin."""
    trusted_proxy: TrustedProxy | None = None
    """A proxy that signs people in, and passes on their name in a header."""
    rack_label: str | None = None
    """The node label by which the fleet page groups nodes. Left out: one whose last segment is
    `rack`, else `rack-id`, else `zone`."""
    node_labels: Labels = [*_NODE_LABELS, "instance"]
    """The labels of an alert that may name its node, in order. They must not name two nodes."""
    temporal: Temporal | None = None
    """Your own Temporal server, or Temporal Cloud. Left out, the engine runs an embedded one."""
    embedded_temporal: EmbeddedTemporal = Field(default={}, validate_default=True)
    """The Temporal that the engine runs itself when `temporal` is left out."""
    history: HistoryDatabase = HistoryDatabase()
    """The database of finished incidents, which reports are made from."""
    prometheus: Prometheus | None = None
    """Where the GPUs' readings come from. Left out, verification reads no GPU, and says so."""
    alertmanager: Alertmanager | None = None
    """For silences while a node reboots, and for `nodeward check` to see the route."""
    shipped_rules: bool = True
    """Prometheus evaluates `nodeward rules`, so their heartbeat must arrive. Set `false` if faults
    come only from node conditions, or from alerts of your own."""
    log_format: LogFormat = "text"
    """Write the log as plain lines, or as one JSON object a line."""
    thresholds: Thresholds = Thresholds()
    """The readings that count as a fault. After a change, load `nodeward rules` again."""
    clusters: list[Cluster] = Field(min_length=1)
    """The clusters whose nodes are healed."""
    policies: Annotated[list[LocalPath], BeforeValidator(one_or_many)] = []
    """Policy files, or folders of them. Every policy applies to every cluster. Required, unless a
    cluster sets `kubernetes.nodeHealers`."""
    actions: SiteActions = {}
    """Your own programs, by name. A policy may list them as steps, and cannot define one."""
    tickets: Tickets = Tickets()
    """The one tracker that gets the tickets. Left out, they stay in the engine."""
    slack: Slack | None = None
    """Post each incident to a Slack channel, and take approvals there."""
    paging: Paging | None = None
    """The one pager that wakes a person when one is needed."""
    job_owners: dict[Name, Destination] = {}
    """By name, the places that a namespace may choose with the annotation `nodeward.dev/notify`,
    to be told of its evicted jobs."""
    links: PublicUrls = PublicUrls()
    """The public addresses for the links in messages."""
    audit_log: LocalPath | None = None
    """The file of the audit log, which may be rotated. Left out: standard output."""
    dry_run: bool = False
    """Make every policy a dry run, whatever it says itself."""
    folder: LocalPath = Field(default=Path(), validate_default=True, exclude=True)
    """Where the file lies. nodeward fills this in, and runs its commands there."""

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
        if not (self.policies or self.takes_node_healers):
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
                raise ValueError(f"the token of {name} is used twice, so its role would not hold")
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
