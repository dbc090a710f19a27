"""Each server starts once, and forgets what it was asked before each test."""

import os
from contextlib import asynccontextmanager

import pytest

from . import clouds
from .bmcs import serving
from .rigs import HOST, NODE, IpmiSim, Sshd, Sushy, make_certificate


def slow(*values):
    """For a case that imports Google's SDK or Azure's, which takes seconds."""
    return pytest.param(*values, marks=pytest.mark.slow)


CLOUDS = ["ec2", slow("gce"), slow("azure_vm"), slow("azure_scale_set")]


@asynccontextmanager
async def _running(rig):
    try:
        await rig.start()
        yield rig
    finally:
        rig.process.kill()


@pytest.fixture(scope="session")
async def running_sshd(tmp_path_factory):
    async with _running(Sshd(tmp_path_factory.mktemp("sshd"))) as rig:
        yield rig


@pytest.fixture(scope="session")
async def running_sushy(tmp_path_factory):
    async with _running(Sushy(tmp_path_factory.mktemp("sushy"), NODE)) as rig:
        yield rig


@pytest.fixture
def sshd(running_sshd):
    running_sshd.reset()
    return running_sshd


@pytest.fixture
def sushy(running_sushy):
    running_sushy.reset()
    return running_sushy


@pytest.fixture
async def chassis(tmp_path):
    """One BMC for two machines."""
    async with _running(Sushy(tmp_path, "gpu-0", NODE)) as rig:
        yield rig


@pytest.fixture
async def ipmi_sim(tmp_path):
    # Not shared: a session that a test leaves open takes up one of the BMC's few slots.
    async with _running(IpmiSim(tmp_path)) as rig:
        yield rig


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    # Good for both names, so that TLS is not what keeps the password from the second.
    return make_certificate(tmp_path_factory.mktemp("tls"), "bmc", f"IP:{HOST},DNS:localhost")


def _cloud(kind):
    @pytest.fixture
    async def stand_in(certificate, monkeypatch):
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "GOOGLE_", "AZURE_")) or "PROXY" in name.upper():
                monkeypatch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            monkeypatch.setenv(name, os.devnull)
        for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
            monkeypatch.setenv(name, "true")
        for name in ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(name, str(certificate[0]))
        monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "false")
        async with serving(kind, certificate) as cloud:
            yield cloud

    return stand_in


ec2, gce = _cloud(clouds.Ec2), _cloud(clouds.Gce)
azure_vm, azure_scale_set = _cloud(clouds.AzureVm), _cloud(clouds.AzureScaleSet)
