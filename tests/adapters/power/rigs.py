"""Real servers on loopback. Each only writes down what it is asked: nothing is ever rebooted."""

import importlib.util
import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from uuid import UUID

import pytest

from nodeward.adapters.power.base import (
    MachineOffError,
    NotSentError,
    NotSentYetError,
    RebootRequest,
)
from nodeward.adapters.power.ipmi import IpmiRebooter
from nodeward.adapters.power.redfish import RedfishRebooter
from nodeward.adapters.power.ssh import SshRebooter
from nodeward.config.power import Ipmi, Redfish, Ssh
from nodeward.errors import ServiceError
from nodeward.model.nodes import Machine, RebootIntent
from nodeward.programs.process import Process, free_port
from tests.adapters.remedy_kit import Cluster

HOST = "127.0.0.1"
NODE = "gpu-1"
PASSWORD = "right-s3cret"
WRONG_PASSWORD = "wrong-s3cret"
SYSTEM_UUID, SERIAL = "1a2b3c4d-5e6f-4071-8293-a4b5c6d7e8f9", "SN-4711"


def request(node=NODE, address=HOST) -> RebootRequest:
    expires = time.time() + 600
    return RebootRequest(node, "boot-1", expires, address, bmc=address, machine_id=SYSTEM_UUID)


def about_to_cycle() -> Cluster:
    cluster = Cluster()
    intent = RebootIntent("incident", 0, 1, "boot", time.time())
    cluster.change(reboot_intent=intent, machine=Machine(HOST, HOST, system_uuid=SYSTEM_UUID))
    return cluster


async def not_sent(driver, asked=None, *, passes=False) -> str:
    """`passes`: the engine is to try again, and not to call a person."""
    with pytest.raises(NotSentError) as raised:
        await driver.send(asked or request())
    assert isinstance(raised.value, NotSentYetError) is passes, raised.value
    return str(raised.value)


async def left_off(driver, asked=None) -> RebootRequest:
    """Gives the same request, as a person's retry makes it."""
    asked = asked or request()
    with pytest.raises(MachineOffError):
        await driver.send(asked)
    return replace(asked, may_power_on=True)


async def in_doubt(driver, asked=None) -> str:
    with pytest.raises(ServiceError) as raised:
        await driver.send(asked or request())
    assert not isinstance(raised.value, NotSentError), raised.value
    return str(raised.value)


def lacking(what: str):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what}, and CI may not skip this")
    pytest.skip(what)


def program(name: str, package: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or lacking(f"{name} is missing (Debian package: {package})")


@contextmanager
def held_port(kind=socket.SOCK_STREAM, *, listen=False) -> Iterator[int]:
    """A port that is ours, and where nothing answers."""
    with socket.socket(type=kind) as held:
        held.bind((HOST, 0))
        if listen:
            held.listen()
        yield held.getsockname()[1]


def make_key(path: Path, passphrase="") -> str:
    keygen = program("ssh-keygen", "openssh-client")
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def make_certificate(folder: Path, name: str, subject=f"IP:{HOST}") -> tuple[Path, Path]:
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    argv = [program("openssl", "openssl"), "req", "-x509", "-nodes", "-days", "2"]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    argv += ["-addext", f"subjectAltName={subject}", "-out", certificate, "-keyout", key]
    subprocess.run(argv, check=True, capture_output=True)
    return certificate, key


def _script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\ncd '{path.parent}' || exit 1\n{text}")
    path.chmod(0o755)


class Rig:
    process: Process
    request = staticmethod(request)

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()

    async def start(self) -> None:
        self.reset()
        self.process.start()
        await self.process.until_ready(self._ready, within=30)

    async def _ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def reset(self) -> None:
        (self.folder / "asked").write_text("")
        self.then("")

    def then(self, script: str) -> None:
        """What the machine does once it has written down a request."""
        (self.folder / "then").write_text(script)

    def asked(self) -> list[str]:
        return (self.folder / "asked").read_text().splitlines()

    def _keys(self, **keys):
        return {"port": self.port, "allowedAddresses": f"{HOST}/32"} | keys


class Sshd(Rig):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        sshd = program("sshd", "openssh-server")
        if os.geteuid() == 0:
            # As root, sshd insists on the empty folder that its service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        self.host_key = make_key(folder / "host")
        self.other_key = make_key(folder / "other")
        make_key(folder / "client")
        (folder / "known").write_text(f"{NODE} {self.host_key}gpu-2 {self.other_key}")
        _script(folder / "forced", 'printf "%s\\n" "$SSH_ORIGINAL_COMMAND" >> asked\n. ./then\n')
        (folder / "sshd_config").write_text(f"""
            ListenAddress {HOST}:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/client.pub
            ForceCommand exec {folder}/forced
            PidFile none
            StrictModes no
            UsePAM no
            PermitUserRC no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            AllowTcpForwarding no
            SetEnv HOME={folder}
        """)
        # From OpenSSH 9.8, a few failed logins would lock out the tests that follow.
        argv = [sshd, "-D", "-e", "-f", folder / "sshd_config"]
        lenient = [*argv, "-oPerSourcePenalties=no"]
        known = subprocess.run([*lenient, "-t"], capture_output=True, check=False).returncode == 0
        self.process = Process("sshd", lenient if known else argv, folder)

    async def start(self) -> None:
        await super().start()
        with suppress(ServiceError):
            await self.driver().send(request())
        shell = Path(pwd.getpwuid(os.geteuid()).pw_shell).name
        if shell in ("nologin", "false") or "account is locked" in self.process.log.read_text():
            lacking("sshd lets nobody log in to this account, which is locked or has no shell")
        self.reset()

    def driver(self, timeout=20, **keys) -> SshRebooter:
        defaults = self._keys(
            user=pwd.getpwuid(os.geteuid()).pw_name,
            host="{address}",
            identityFile=self.folder / "client",
            knownHosts=self.folder / "known",
        )
        return SshRebooter(Ssh.model_validate(defaults | keys), self.folder, timeout)

    def wrong_credentials(self):
        return {"identityFile": self.folder / "other"}


def _fru(serial: str) -> bytes:
    """A header, and a product area whose fifth field is the serial number."""
    product = bytes([1, 7, 0, *[0xC0] * 4, 0xC0 + len(serial), *serial.encode(), 0xC0, 0xC0, 0xC1])
    parts = bytes([1, 0, 0, 0, 1, 0, 0]), product.ljust(55, b"\0")
    return b"".join(part + bytes([-sum(part) % 256]) for part in parts)


class IpmiSim(Rig):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.ipmitool = program("ipmitool", "ipmitool")
        simulator = program("ipmi_sim", "openipmi")
        with held_port(socket.SOCK_DGRAM) as self.port:
            pass
        _script(
            folder / "chassis",
            'if [ "$1" = get ]; then echo "power:$(cat power)"; exit; fi\n'
            'echo "$*" >> asked\n. ./then\n',
        )
        (folder / "lan.conf").write_text(f"""
            name "bmc"
            set_working_mc 0x20
            startlan 1
              addr {HOST} {self.port}
              priv_limit admin
              allowed_auths_operator md5
              allowed_auths_admin md5
              guid {UUID(SYSTEM_UUID).bytes_le.hex()}
            endlan
            chassis_control "{folder}/chassis"
            user 2 true "nodeward" "{PASSWORD}" admin 10 md5
        """)
        (folder / "sim.emu").write_text(
            "mc_setbmc 0x20\n"
            "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr\n"
            "sel_enable 0x20 1000 0x0a\n"
            f"mc_add_fru_data 0x20 0 64 data {' '.join(map(hex, _fru(SERIAL)))}\n"
            "mc_enable 0x20\n"
        )
        argv = [simulator, "-n", "-c", "lan.conf", "-f", "sim.emu", "-s", folder]
        self.process = Process("ipmi_sim", argv, folder)

    async def _ready(self) -> bool:
        # An RMCP presence ping.
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.settimeout(0.1)
            probe.connect((HOST, self.port))
            try:
                probe.send(bytes.fromhex("0600ff06000011be80000000"))
                return bool(probe.recv(100))
            except OSError:
                return False

    def reset(self) -> None:
        super().reset()
        self.set_power(on=True)

    def set_power(self, *, on: bool) -> None:
        (self.folder / "power").write_text(str(int(on)))

    def driver(self, timeout=20, **keys) -> IpmiRebooter:
        defaults = self._keys(user="nodeward", password=PASSWORD, cipherSuite=3)
        return IpmiRebooter(Ipmi.model_validate(defaults | keys), self.folder, timeout)

    def wrong_credentials(self):
        return {"password": WRONG_PASSWORD}


class Sushy(Rig):
    """sushy-emulator's fake machines. It keeps a reset pending until the system is next read."""

    def __init__(self, folder: Path, *names: str) -> None:
        super().__init__(folder)
        if not all(map(importlib.util.find_spec, ("sushy_tools", "bcrypt"))):
            lacking("the Python packages sushy-tools and bcrypt are missing")
        bcrypt = importlib.import_module("bcrypt")
        self.ids = {name: f"00000000-0000-4000-8000-{n:012}" for n, name in enumerate(names)}
        self.ids[NODE] = SYSTEM_UUID
        self.certificate, key = make_certificate(folder, "bmc")
        hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
        (folder / "htpasswd").write_text(f"nodeward:{hashed}\n")
        (folder / "conf").write_text(
            f"SUSHY_EMULATOR_STATE_DIR = {str(folder)!r}\n"
            f"SUSHY_EMULATOR_AUTH_FILE = {str(folder / 'htpasswd')!r}\n"
            f"SUSHY_EMULATOR_FAKE_SYSTEMS = {[self._system(name, 'On') for name in names]!r}\n"
        )
        self._state = importlib.import_module("sushy_tools.emulator.memoize").PersistentDict()
        self._state.make_permanent(str(folder), "fakedriver")
        argv = [sys.executable, "-m", "sushy_tools.emulator.main", "--fake"]
        argv += ["--config", folder / "conf", "-i", HOST, "-p", self.port]
        argv += ["--ssl-certificate", self.certificate, "--ssl-key", key]
        self.process = Process("sushy", argv, folder)

    def _system(self, name: str, power: str):
        return {"uuid": self.ids[name], "name": name, "power_state": power, "nics": []}

    def reset(self) -> None:
        self.process.log.write_text("")
        self.set_power(on=True)

    def set_power(self, *, on: bool) -> None:
        for name, uuid in self.ids.items():
            self._state[uuid] = self._system(name, "On" if on else "Off")

    def asked(self) -> list[str]:
        """The ID of each system that was sent a reset, whatever came of it."""
        return re.findall(r"POST /redfish/v1/Systems/([^/]+)/", self.process.log.read_text())

    def power(self) -> str:
        return self._state[self.ids[NODE]]["power_state"]

    def pending(self, name=NODE) -> str | None:
        return self._state[self.ids[name]].get("pending_power", {}).get("power_state")

    def driver(self, timeout=20, **keys) -> RedfishRebooter:
        defaults = self._keys(user="nodeward", password=PASSWORD, caFile=self.certificate)
        # One request, which takes no time. A cut of the power takes the emulator up to 22 s.
        settings = Redfish.model_validate(defaults | {"resetType": "ForceRestart"} | keys)
        return RedfishRebooter(settings, timeout, about_to_cycle())

    def wrong_credentials(self):
        return {"password": WRONG_PASSWORD}
