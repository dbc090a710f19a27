"""Drivers from other packages, installed with pip and named in the config."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from nodeward.adapters.power.base import RebootRequest
from nodeward.adapters.registry import open_adapters, open_services
from nodeward.adapters.schedulers.base import list_nodes
from nodeward.app.checks import check
from nodeward.config.drivers import load_factory
from nodeward.config.loading import load_config, policies_of
from nodeward.config.models import Cluster, PowerCycle, Reboot, Replace
from nodeward.config.starter import write_starter_files
from nodeward.config.tickets import Tickets
from nodeward.errors import ConfigError
from nodeward.model.runbooks import Step
from nodeward.model.tickets import TicketEvent, TicketRef

ACME = """
[nodeward.schedulers]
farm = acme_drivers:FarmScheduler
[nodeward.power_drivers]
acme-outlet = acme_drivers:OutletRebooter
[nodeward.trackers]
helpdesk = acme_drivers:open_helpdesk
broken = acme_broken:create
untyped = acme_untyped:create
twice = acme_drivers:open_helpdesk
"""
RIVAL = "[nodeward.trackers]\ntwice = rival:create\nwebhook = rival:create"
OUTLET = {"log": "outlet.log"}


def wheel(folder, name, entry_points, **modules):
    """Written directly, since a build backend would have to be fetched."""
    path, info = folder / f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", entry_points)
        archive.writestr(f"{info}/RECORD", "")
        for module, source in modules.items():
            archive.writestr(f"{module}.py", source)
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    modules = {
        "acme_drivers": (Path(__file__).parent / "outside/acme_drivers.py").read_text(),
        "acme_broken": "import acme_sdk",
        "acme_untyped": "def create(settings): ...",
    }
    wheels = wheel(folder, "acme", ACME, **modules), wheel(folder, "rival", RIVAL)
    pip = sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"
    subprocess.run([*pip, "--no-index", "--target", folder / "site", *wheels], check=True)
    return folder / "site"


@pytest.fixture
def write(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    file = tmp_path / "nodeward.yaml"
    write_starter_files(file, force=False)
    policy = load_config(file).policies[0]

    def write(tickets=None, **keys):
        cluster = {"name": "a", "farm": {"hostNames": ["1"]}, "reboot": {"acme-outlet": OUTLET}}
        config = {
            "clusters": [cluster | keys],
            "policies": str(policy),
            "tickets": tickets or {"helpdesk": {"token": "acme-canary"}},
        }
        file.write_text(json.dumps(config, indent=1))
        return file

    return write


async def test_each_kind_of_driver_is_used_through_the_config(write, tmp_path):
    cycle = {"acme-outlet": OUTLET | {"offSeconds": 9}, "timeout": "7s"}
    config = load_config(write(powerCycle=cycle))
    async with open_adapters(config, config.clusters[0]) as adapters:
        assert [node.name for node in await list_nodes(adapters.scheduler)] == ["a-1"]
        await adapters.drivers[Step.POWER_CYCLE].send(RebootRequest("a-1", "boot", 0))
    assert (tmp_path / "outlet.log").read_text() == f"a-1 {Step.POWER_CYCLE} 7 9"
    async with open_services(config) as services:
        event = TicketEvent("opened", "key", "a", "a-1", ["a-1"], [], "title", "body", 0)
        assert (await services.tracker.post(event, TicketRef())).filing.ref == "ACME-a-1"
    assert "canary" not in repr(config)


def test_check_passes_and_imports_only_the_named_drivers(write, site):
    run = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    run += "import nodeward.app.engine; from nodeward.cli.main import main; main()"
    ended = subprocess.run(
        [sys.executable, "-c", run, "check", "--config", write()],
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    for line in ("a: It answers", "a reboot: Its driver is set up", "The tracker answers"):
        assert line in ended.stdout
    imported = set(ended.stderr.split())
    assert "acme_drivers" in imported
    unnamed = ("schedulers.slurm", "power.redfish", "tickets.jira")
    assert not imported & {
        "acme_untyped",
        "kubernetes",
        *(f"nodeward.adapters.{m}" for m in unnamed),
    }


async def test_check_reports_a_drivers_exceptions_without_its_secrets(write):
    outlet = OUTLET | {"logins": [{"token": "acme-canary\\'"}]}
    helpdesk = {"helpdesk": {"token": "acme-expired-canary"}}
    config = load_config(write(helpdesk, reboot={"acme-outlet": outlet}))
    findings = await check(config, policies_of(config))
    power, tracker = (finding.message for finding in findings if finding.level == "error")
    assert "refused ***" in power and "the driver helpdesk failed to start" in tracker
    assert "canary" not in repr(findings)
    with pytest.raises(ConfigError, match=r"cannot log in with \*\*\*"):
        await open_services(config).__aenter__()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"farm": {}}, r"yaml:5: clusters\[0\].farm.hostNames: this key is required"),
        ({"farm": {"hostName": []}}, "hostName: unknown key.*Allowed: hostNames$"),
        ({"slurm": {}}, "exactly one of kubernetes, slurm, gridengine, yarn, farm"),
        ({"reboot": {}}, "cannot reboot a node"),
        ({"reboot": {"acme-outlet": OUTLET, "command": ["x", "{node}"]}}, "only one of"),
        ({"reboot": {"acme-outlet": OUTLET | {"offSeconds": "x"}}}, 'a whole number, not "x"'),
        ({"reboot": {"redfish": {}}}, "redfish: unknown key"),
        (
            {"reboot": {"acme-outlet": OUTLET | {"logins": [{"token": "canary"}]}}},
            r"logins\[0\].token: \*\*\* is not an Acme token",
        ),
        ({"tickets": {"helpdesk": {"token": "bug-canary"}}}, "failed to read its settings"),
        ({"tickets": {"helpdesks": {}}}, "unknown key.*helpdesk.*Allowed: .*helpdesk.*its package"),
        ({"tickets": {"broken": {}}}, "tickets: .*broken of acme cannot be imported.*acme_sdk"),
        ({"tickets": {"untyped": {}}}, "must annotate `settings`"),
        ({"tickets": {"twice": {}}}, "acme and rival each register a driver named twice"),
    ],
)
def test_a_mistake_is_explained_without_the_secret(write, keys, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        load_config(write(**keys))
    assert "canary" not in str(raised.value)


async def test_a_package_cannot_take_the_name_of_a_built_in_driver(write):
    config = load_config(write({"webhook": {"url": "http://127.0.0.1:1"}}))
    with pytest.raises(ConfigError, match="nodeward and rival each register"):
        await open_services(config).__aenter__()


@pytest.mark.parametrize("block", [Cluster, Reboot, PowerCycle, Replace, Tickets])
def test_every_built_in_driver_has_an_entry_point(block):
    assert all(load_factory(block.group, name) for name in block.driver_keys())
    with pytest.raises(ConfigError, match="Install nodeward again"):
        load_factory(block.group, "absent")
