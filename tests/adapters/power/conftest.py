"""Each server starts once, and forgets what it was asked before each test."""

from contextlib import asynccontextmanager

import pytest

from .rigs import HOST, NODE, IpmiSim, Sshd, Sushy, make_certificate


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
