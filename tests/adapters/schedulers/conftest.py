"""A site for each scheduler. None may end with a job or an open node harmed."""

from contextlib import asynccontextmanager

import pytest

from nodeward.lab import slurm as slurm_module
from nodeward.lab.machines import Machine
from tests.adapters.power.conftest import running_sshd, sshd  # noqa: F401 - fixtures
from tests.adapters.power.rigs import lacking

from .gridengine_rig import GridEngine
from .programs import fake_program, serving
from .sites import GridEngineSite, KubernetesSite, SlurmSite, YarnSite
from .yarn_stand_in import YarnStandIn


def require_slurm():
    if missing := slurm_module.missing_programs():
        lacking(f"{missing[0]} is missing (Debian packages: {slurm_module.PACKAGES})")


@asynccontextmanager
async def _in_use(site, reboots=True):
    site.host.commands["reboot"] = site.reboot
    async with fake_program(site.folder / "on-host", site.host) as on_host, site.stack:
        site.settings["hosts"] = {"prefix": [on_host, "{node}"], "checkCommand": ["burn-in"]}
        if reboots:
            site.cluster["reboot"] = {"command": [on_host, "{node}", "reboot"]}
        yield site
    assert not site.harm


@pytest.fixture
async def kubernetes(rig):
    await rig.prepare()
    site = KubernetesSite(rig)
    async with site.stack:
        yield site


@pytest.fixture
async def slurm(tmp_path):
    require_slurm()
    machines = [Machine(f"slurm-{number}", gpus=slurm_module.GPUS) for number in (1, 2)]
    async with (
        slurm_module.slurm_lab(machines) as lab,
        _in_use(SlurmSite(tmp_path, lab), reboots=False) as site,
    ):
        yield site


@pytest.fixture(scope="session")
async def grid(tmp_path_factory):
    grid = GridEngine(tmp_path_factory.mktemp("grid"))
    try:
        await grid.start()
        yield grid
    finally:
        grid.stop()


@pytest.fixture
async def gridengine(grid, tmp_path):
    await grid.reset()
    async with _in_use(GridEngineSite(tmp_path, grid)) as site:
        yield site


@pytest.fixture
async def yarn(tmp_path):
    stand_in = YarnStandIn(tmp_path / "excluded", [f"yarn-{number}" for number in range(1, 7)])
    async with (
        serving(stand_in.routes()) as port,
        fake_program(tmp_path / "yarn", stand_in.command),
        _in_use(YarnSite(tmp_path, stand_in, port)) as site,
    ):
        yield site


@pytest.fixture(params=["kubernetes", "slurm", "gridengine", "yarn"])
def site(request):
    return request.getfixturevalue(request.param)
