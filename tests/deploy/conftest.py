import os

import pytest

from nodeward.errors import ServiceError
from nodeward.programs.conda import find_programs
from tests.adapters.power.rigs import lacking
from tests.deploy.tools import DEFINITIONS, Tool
from tests.rig import until


@pytest.fixture(scope="session")
async def programs():
    names = ["helm", "kubectl", "docker-compose", "temporal"]
    try:
        return await find_programs(names, print, pinned=True)
    except ServiceError as error:
        lacking(str(error))


@pytest.fixture
def helm(programs, tmp_path):
    """For rendering, which asks no cluster."""
    return Tool(programs["helm"], tmp_path, KUBECONFIG=os.devnull)


@pytest.fixture
async def kubectl(programs, lab, tmp_path):
    """The lab's administrator. Each test begins and ends without nodeward's definitions."""
    yield Tool(programs["kubectl"], tmp_path, KUBECONFIG=lab.kubernetes.kubeconfig("admin"))
    for plural in ("nodehealers", "healingtasks"):

        async def is_gone(path=f"{DEFINITIONS}/{plural}.nodeward.dev"):
            return (await lab.kubernetes.api.call("DELETE", path)).status == 404

        await until(is_gone)
