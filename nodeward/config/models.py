"""The keys of nodeward.yaml."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from nodeward.policies.fields import Duration, Name, Section


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})", address)
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError(f'"{address}" is not an address. Write host:port, such as 127.0.0.1:8080')
    return found[1] or found[2] or "0.0.0.0", int(found[3])  # noqa: S104 - what ":8080" means


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(address: str) -> str:
    split_address(address)
    return address


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be a URL that begins with http:// or https://")
    return url


def _token(token: Any) -> str:
    # A token that came from a file through the environment often ends in a newline.
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token.strip()):
        raise ValueError("a token is one word of ASCII characters, and may not be empty")
    return token.strip()


def _label(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f'"{name}" is not a Prometheus label name')
    return name


def _arguments(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError('no shell is used, so write a list of arguments: [reboot-node, "{node}"]')  # noqa: TRY004
    if isinstance(given, list) and any(isinstance(argument, dict) for argument in given):
        raise ValueError('put quotes around an argument that begins with a brace: "{node}"')
    return given


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
Address = Annotated[str, AfterValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
Token = Annotated[SecretStr, BeforeValidator(_token)]
Labels = Annotated[list[Annotated[str, AfterValidator(_label)]], Field(min_length=1)]
Arguments = Annotated[list[str], Field(min_length=1), BeforeValidator(_arguments)]
Port = Annotated[int, Field(ge=1, le=65535)]

_NODE_LABELS = ["node", "kubernetes_node", "Hostname", "hostname"]


class Temporal(Section):
    address: Address
    namespace: str = "default"


class EmbeddedTemporal(Section):
    data_dir: LocalPath = Field(default=Path("nodeward-data"), validate_default=True)
    ui_port: Port | None = None


class Prometheus(Section):
    url: Url
    node_labels: Labels = _NODE_LABELS


class Kubernetes(Section):
    # Left out: the service account of the pod that nodeward runs in.
    kubeconfig: LocalPath | None = None
    context: str | None = None
    gpu_resources: list[str] = ["nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*"]


class RebootPod(Section):
    namespace: Name = "nodeward"
    image: str = "busybox:1.37.0"
    command: Arguments = ["nsenter", "-t", "1", "-m", "--", "systemctl", "reboot"]


class Reboot(Section):
    pod: RebootPod | None = None
    command: Arguments | None = None
    timeout: Duration = Field(default=60.0, gt=0)

    @model_validator(mode="after")
    def _one_driver(self) -> Self:
        if self.pod and self.command:
            raise ValueError("give one of pod and command, not both")
        for argument in self.command or []:
            for name in re.findall(r"\{(\w+)\}", argument):
                if name not in ("node", "cluster"):
                    raise ValueError(f"{{{name}}} is unknown. Allowed: {{node}}, {{cluster}}")
        if self.command and not any("{node}" in argument for argument in self.command):
            raise ValueError("the command must name {node}, or it would reboot the wrong machine")
        return self


class Cluster(Section):
    name: Name
    kubernetes: Kubernetes
    reboot: Annotated[Reboot, BeforeValidator(lambda v: {"pod": {}} if v == "pod" else v)] = (
        Reboot()
    )


class TicketWebhook(Section):
    url: Url
    token: Token | None = None


class Tickets(Section):
    webhook: TicketWebhook | None = None


class Access(Section):
    """All that an operator command needs from the config."""

    listen: Address = "127.0.0.1:8080"
    api_token: Token | None = None

    @property
    def url(self) -> str:
        host, port = split_address(self.listen)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Config(Access):
    webhook_token: Token | None = None
    personal_tokens: dict[str, Token] = {}
    node_labels: Labels = [*_NODE_LABELS, "instance"]
    temporal: Temporal | None = None
    embedded_temporal: EmbeddedTemporal = Field(default={}, validate_default=True)
    prometheus: Prometheus | None = None
    clusters: list[Cluster] = Field(min_length=1)
    policies: Annotated[list[LocalPath], Field(min_length=1), BeforeValidator(_one_or_many)]
    tickets: Tickets = Tickets()
    # Where the file lies. A reboot command runs there.
    folder: LocalPath = Field(default=Path(), validate_default=True, exclude=True)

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
        return self
