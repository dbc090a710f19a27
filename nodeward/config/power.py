"""The keys of the drivers that reach a machine over the network: SSH, a BMC or a cloud."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from nodeward.config.fields import Arguments, LocalPath, Port, one_or_many
from nodeward.model.fields import Section

NODE, ADDRESS = "{node}", "{address}"

_HOST_NAME = re.compile(r"(?:[A-Za-z0-9][\w-]{0,62}\.)*([A-Za-z0-9][\w-]{0,62})", re.ASCII)
_NUMBER = re.compile(r"\d+|0[xX][0-9A-Fa-f]*")


def as_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        # Python takes almost any text after a "%" for the name of a network interface.
        return None if "%" in text else ipaddress.ip_address(text)
    except ValueError:
        return None


def is_host_name(text: str) -> bool:
    found = _HOST_NAME.fullmatch(text) if len(text) <= 253 else None
    # A resolver reads "10.1", "010.0.0.1" and "0x0a000001" as IP addresses.
    return found is not None and not _NUMBER.fullmatch(found[1])


def is_host(text: str) -> bool:
    """True for a host name or an IP address with nothing around it: no user, port or path."""
    return as_ip(text) is not None or is_host_name(text)


def _quoted(given: Any) -> Any:
    if isinstance(given, dict):
        raise ValueError('put quotes around a value that begins with a brace: "{node}"')  # noqa: TRY004
    return given


def _only_node(template: str) -> str:
    for name in re.findall(r"\{\w*\}", template):
        if name != NODE:
            raise ValueError(f"{name} is unknown here. Allowed: {NODE}")
    return template


def _host_template(template: str) -> str:
    _only_node(template)
    if not any(is_host(template.replace(NODE, sample)) for sample in ("n", "1")):
        # The value is not quoted back: a URL may hold a password.
        raise ValueError(
            'write a host name alone, such as "{node}.example.com": no scheme, user, port or path'
        )
    return template


def _ssh_host(template: str) -> str:
    if template == ADDRESS:
        return template
    if ADDRESS in template:
        raise ValueError(f"{ADDRESS} is a complete address, so add nothing before or after it")
    if NODE not in _host_template(template):
        raise ValueError(f"it must name {NODE} or be {ADDRESS}, or one machine gets every reboot")
    return template


def _one_host(host: str) -> str:
    if not is_host(host):
        raise ValueError("write one host name or IP address alone: no scheme, user, port or path")
    return host


def _each_host(template: str) -> str:
    if NODE not in _host_template(template):
        raise ValueError(f"it must name {NODE}, or one machine would answer for every node")
    return template


def _system(template: str) -> str:
    if not re.fullmatch(r"\w[\w.:-]*", _only_node(template).replace(NODE, "n"), re.ASCII):
        raise ValueError("write the system's ID alone, such as System.Embedded.1, with no path")
    return template


def _pattern(pattern: str) -> str:
    if "/" in pattern or as_ip(pattern):
        try:
            network = ipaddress.ip_network(pattern)
        except ValueError:
            raise ValueError(
                "a range is its first address and a prefix length, such as 10.20.0.0/16"
            ) from None
        if not network.prefixlen:
            raise ValueError(f'"{pattern}" would allow every address')
        return pattern
    labels = _only_node(pattern).split(".")
    if re.fullmatch(r"[\d*]+(\.[\d*]+)+", pattern):
        raise ValueError("write IP addresses as a range, such as 10.20.0.0/16")
    if not is_host_name(pattern.replace(NODE, "n").replace("*", "n")):
        raise ValueError(
            'write a range such as 10.20.0.0/16, or a host name such as "{node}-bmc.example.com". '
            "It is not a regular expression, and has no port"
        )
    if any("*" in label for label in labels[-2:]):
        raise ValueError(f'"{pattern}" must end in a domain with no *, such as .example.com')
    if any("*" in label and (NODE in label or label.count("*") > 1) for label in labels):
        raise ValueError(
            f"between two dots, a * cannot stand with another * or with {NODE}: "
            f'for gpu-1, "{NODE}*" would also allow gpu-10'
        )
    return pattern


def _user(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@\\-]*", name, re.ASCII):
        raise ValueError('a user name begins with a letter or a digit, and has no space or ":"')
    return name


def _password(given: Any) -> str:
    # A password that came from a file through the environment often ends in a newline.
    password = given.rstrip("\r\n") if isinstance(given, str) else ""
    if not password or not password.isprintable():
        raise ValueError("a password is one line of text, and may not be empty")
    return password


def _ssh_file(path: Path) -> Path:
    if re.search(r'["\\\n]|\$\{', str(path)):
        raise ValueError("ssh would misread a path that holds a quote, a backslash or ${")
    return path


def _like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write {example}")
        return text

    return AfterValidator(check)


def _check_allowed(patterns: list[str], *, from_node: bool, key: str) -> None:
    if from_node and not patterns:
        raise ValueError(
            "the address would come from the node, which cannot be trusted. Set "
            f"allowedAddresses, or set {key} to a name with {NODE} in it"
        )
    if patterns and not from_node:
        raise ValueError(
            f"allowedAddresses has no effect: {key} is used, not an address from the node"
        )


_Text = Annotated[str, BeforeValidator(_quoted)]
_Patterns = Annotated[
    list[Annotated[_Text, AfterValidator(_pattern)]],
    BeforeValidator(lambda given: one_or_many(_quoted(given))),
]
_User = Annotated[str, AfterValidator(_user)]
_SshFile = Annotated[LocalPath, AfterValidator(_ssh_file)]


class SshLogin(Section):
    user: _User
    """The login account."""
    identity_file: _SshFile
    """Its private key, with no passphrase."""
    known_hosts: _SshFile
    """A file with the accepted host keys, or a `@cert-authority` line. It is only read."""
    port: Port = 22
    """The SSH server's port."""


class SshToOneHost(SshLogin):
    host: Annotated[_Text, AfterValidator(_one_host)]
    """The machine with the scheduler's commands."""


class SshToEachNode(SshLogin):
    host: Annotated[_Text, AfterValidator(_each_host)] = NODE
    """The node's host name, with `{node}` in it."""


class Ssh(SshLogin):
    host: Annotated[_Text, AfterValidator(_ssh_host)] = NODE
    """A host name with `{node}` in it, or `"{address}"` for the address that the node reports."""
    allowed_addresses: _Patterns = []
    """The names or IP ranges that a node may report. Required with `"{address}"`, and not allowed
    otherwise."""
    command: Arguments = ["sudo", "-n", "systemctl", "reboot"]
    """The reboot command. Each item is one shell word."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        _check_allowed(self.allowed_addresses, from_node=self.host == ADDRESS, key="host")
        return self


class Bmc(Section):
    """What Redfish and IPMI have in common."""

    address: Annotated[_Text, AfterValidator(_host_template)] | None = None
    """The BMC's host name, such as `"{node}-bmc.example.com"`. Default: the node's annotation
    `nodeward.dev/bmc`."""
    allowed_addresses: _Patterns = []
    """The names or IP ranges that the annotation may hold. Set either this or `address`."""
    user: _User
    """The account on the BMC."""
    password: Annotated[SecretStr, BeforeValidator(_password)]
    """The account's password."""

    @model_validator(mode="after")
    def _limits_the_node(self) -> Self:
        _check_allowed(self.allowed_addresses, from_node=self.address is None, key="address")
        return self


class Redfish(Bmc):
    port: Port = 443
    """The BMC's HTTPS port."""
    ca_file: LocalPath | None = None
    """The only CAs to trust, as PEM. Default: the system's."""
    insecure_skip_verify: bool = False
    """Accept any certificate. Anyone who intercepts the connection can then read the password."""
    system: Annotated[_Text, AfterValidator(_system)] | None = None
    """The ID under `/redfish/v1/Systems`, which may hold `{node}`. Default: the only host."""
    reset_type: (
        Literal["ForceRestart", "PowerCycle", "FullPowerCycle", "GracefulRestart"] | None
    ) = None
    """The reset to request. The two restarts do not cut power. Default: `ForceOff`, then `On`."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.ca_file and self.insecure_skip_verify:
            raise ValueError("give one of caFile and insecureSkipVerify, not both")
        if self.address and NODE not in self.address and NODE not in (self.system or ""):
            raise ValueError(f"address or system must name {NODE}, or one machine gets every reset")
        return self


class Ipmi(Bmc):
    port: Port = 623
    """The BMC's UDP port for IPMI 2.0."""
    cipher_suite: int = Field(default=17, ge=1, le=17)
    """The only cipher suite to try. Older BMCs need 3."""
    privilege: Literal["operator", "administrator"] = "operator"
    """The session's privilege level."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.address and NODE not in self.address:
            raise ValueError(f"address must name {NODE}, or one machine gets every power cycle")
        if len(self.user) > 16 or len(self.password.get_secret_value().encode()) > 20:
            raise ValueError("IPMI allows at most 16 bytes in user, and 20 in password")
        return self


class Ec2(Section):
    region: Annotated[str, _like(r"[a-z]+(-[a-z]+)+-\d+", "a region, such as us-east-1")]
    """Only instances in this region are touched."""


class Gce(Section):
    project: Annotated[str, _like(r"[a-z][a-z0-9.:-]+", "the project's ID, not its name or number")]
    """Only instances in this project ID are touched."""


class Azure(Section):
    subscription: Annotated[str, _like(r"[0-9a-fA-F-]{36}", "the subscription's ID, a UUID")]
    """Only machines in this subscription ID are touched."""


class CloudStop(Section):
    allow_local_data_loss: bool = False
    """Allow stopping an instance with local disks, which erases them. Otherwise a person is
    called."""
    allow_capacity_loss: bool = False
    """Allow stopping an EC2 or Compute Engine instance that has no reservation. The cloud may have
    no GPUs to restart it. Otherwise a person is called."""


class Ec2Stop(CloudStop, Ec2):
    pass


class GceStop(CloudStop, Gce):
    pass


class AzureStop(CloudStop, Azure):
    pass
