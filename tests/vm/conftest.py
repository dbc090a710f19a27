"""One virtual machine for the whole run. `make test-vm` runs these tests, and nothing else does."""

import pytest

from nodeward.lab.vm.machine import virtual_machine
from nodeward.programs.conda import find_programs
from tests.deploy.tools import Tool
from tests.vm.rig import VmRig


@pytest.fixture(scope="session")
async def vm(tmp_path_factory):
    await find_programs(["prometheus"], print, pinned=True)
    async with virtual_machine(tmp_path_factory.mktemp("lab"), print) as vm:
        yield vm


@pytest.fixture(scope="session")
def lab(vm):
    return vm.lab


@pytest.fixture
async def rig(vm, temporal, tmp_path):
    programs = await find_programs(["helm", "kubectl"], print, pinned=True)
    admin = vm.lab.kubernetes.kubeconfig("admin")
    helm, kubectl = (Tool(programs[n], tmp_path, KUBECONFIG=admin) for n in ("helm", "kubectl"))
    rig = VmRig(vm, temporal, tmp_path, helm, kubectl)
    try:
        yield rig
    finally:
        await rig.close()
