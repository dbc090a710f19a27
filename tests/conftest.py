"""One lab for the whole run, started by the first test that needs it."""

import gc
from pathlib import Path

import pytest

from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.lab.lab import open_lab
from nodeward.lab.slack import slack_stand_in
from nodeward.programs.conda import find_programs
from tests.adapters.power.rigs import lacking, program
from tests.browser import browser  # noqa: F401 - a fixture
from tests.rig import Rig


def pytest_collection_finish():
    # As in `nodeward serve`. Searching every module and test for garbage is slow, and finds none.
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)


@pytest.fixture(scope="session")
async def lab(tmp_path_factory):
    # The package that holds promtool may put another version of Prometheus on PATH.
    await find_programs(["prometheus"], print, pinned=True)
    async with open_lab(tmp_path_factory.mktemp("lab"), print) as lab:
        await lab.monitoring.set_alerting(on=False)
        yield lab


@pytest.fixture
async def alerting(lab):
    """For a test that needs the lab's Prometheus to run the alert rules."""
    await lab.monitoring.set_alerting(on=True)
    yield
    await lab.monitoring.set_alerting(on=False)


@pytest.fixture
def alertmanager(lab):
    """The URL of the lab's Alertmanager, for a test that the relay cannot serve."""
    missing = "alertmanager is missing (Debian package: prometheus-alertmanager)"
    return lab.monitoring.alertmanager_url or lacking(missing)


@pytest.fixture(scope="session")
def promtool():
    return Path(program("promtool", "prometheus"))


@pytest.fixture(scope="session")
async def temporal(lab):
    server = TemporalServer(lab.programs["temporal"], lab.folder)
    try:
        await server.start()
        yield server
    finally:
        server.process.kill()


@pytest.fixture
async def rig(lab, temporal, tmp_path):
    rig = Rig(lab, temporal, tmp_path)
    try:
        yield rig
    finally:
        await rig.close()
    harm, lab.fleet.harm = lab.fleet.harm, []
    assert not harm


@pytest.fixture
async def slack():
    async with slack_stand_in() as slack:
        yield slack
    assert not slack.refusals
