"""The Compose file and the Dockerfile, as far as they can be tried with no Docker engine."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from nodeward.adapters.temporal.connection import connect, ping
from nodeward.config.loading import load_config, policies_of
from nodeward.config.models import Temporal
from nodeward.errors import ServiceError
from nodeward.programs.conda import PACKAGES
from nodeward.programs.process import free_port
from tests.adapters.power.rigs import program
from tests.deploy.tools import ROOT, Tool
from tests.rig import until

VARIABLES = {
    "NODEWARD_WEBHOOK_TOKEN": "for-alertmanager",
    "NODEWARD_API_TOKEN": "for-people",
    "NODEWARD_KUBECONFIG": "/nowhere/kubeconfig",
    "POSTGRES_PASSWORD": "for-temporal",
    "GRAFANA_PASSWORD": "for-grafana",
}
CONFIG = ("--env-file", os.devnull, "-f", ROOT / "docker-compose.yml", "config", "--format=json")


@pytest.fixture
def compose(programs, tmp_path):
    no_engine = f"unix://{tmp_path}/none.sock"
    return lambda given: Tool(programs["docker-compose"], tmp_path, DOCKER_HOST=no_engine, **given)


@pytest.fixture
async def services(compose):
    return json.loads(await compose(VARIABLES)(*CONFIG))["services"]


def outside(service, text):
    """The text, with each path in the container replaced by what is mounted there."""
    for volume in service["volumes"]:
        if volume["type"] == "bind":
            text = text.replace(volume["target"], volume["source"])
    return text


def config_of(service, folder):
    (flag,) = (flag for flag in service["command"] if flag.startswith("--config.file="))
    text = outside(service, Path(outside(service, flag.partition("=")[2])).read_text())
    (folder / "config.yaml").write_text(text)
    return yaml.safe_load(text)


async def test_ports_are_on_loopback_images_are_pinned_and_no_secret_has_a_default(
    services, compose
):
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        assert "build" in service or re.search(r":v?\d+\.\d+", service["image"]), name
        mounted = (v["source"] for v in service["volumes"]) if "volumes" in service else ()
        assert all(Path(path).exists() for path in mounted if path.startswith(str(ROOT))), name
    for lacking in VARIABLES:
        rest = {name: value for name, value in VARIABLES.items() if name != lacking}
        assert lacking in await compose(rest)(*CONFIG, fails=True)


async def test_the_mounted_configs_load_and_name_each_other(
    services, promtool, tmp_path, monkeypatch
):
    engine = services["nodeward"]
    for name, value in engine["environment"].items():
        monkeypatch.setenv(name, value)
    (named,) = re.findall(r"NODEWARD_CONFIG=(\S+)", (ROOT / "Dockerfile").read_text())
    config = load_config(Path(outside(engine, named)))
    assert [spec.dry_run for spec in policies_of(config).values()] == [True]
    assert outside(engine, str(config.clusters[0].kubernetes.kubeconfig)) == "/nowhere/kubeconfig"

    prometheus = config_of(services["prometheus"], tmp_path)
    checked = await Tool(promtool, tmp_path)("check", "config", "config.yaml")
    assert re.search(r"gpu-faults.yaml\s+SUCCESS", checked)
    alertmanager = config_of(services["alertmanager"], tmp_path)
    amtool = Tool(Path(program("amtool", "prometheus-alertmanager")), tmp_path)
    for label, receiver in (("remediation=nodeward", "nodeward"), ("alertname=Other", "people")):
        routed = await amtool("config", "routes", "test", "--config.file=config.yaml", label)
        assert routed.strip() == receiver
    (hook,) = alertmanager["receivers"][1]["webhook_configs"]
    (secret,) = services["alertmanager"]["secrets"]
    assert hook["http_config"]["authorization"]["credentials_file"] == secret["target"]

    def provisioned(kind):
        folder = Path(outside(services["grafana"], f"/etc/grafana/provisioning/{kind}"))
        return yaml.safe_load(next(folder.glob("*.yaml")).read_text())

    dashboards = provisioned("dashboards")["providers"][0]["options"]["path"]
    assert Path(outside(services["grafana"], dashboards), "nodeward.json").exists()
    urls = (hook["url"], config.prometheus.url, provisioned("datasources")["datasources"][0]["url"])
    named = {config.temporal.address, *(urlsplit(url).netloc for url in urls)}
    named |= set(re.findall(r'"targets": \["([^"]+)"', json.dumps(prometheus)))
    served = {f"{name}:{p['target']}" for name, s in services.items() for p in s.get("ports", [])}
    assert named <= served
    assert len(named) == 4


async def test_the_namespace_script_can_run_twice(services, temporal, programs, tmp_path):
    job, address = services["temporal-namespace"], temporal.settings.address
    shell, script = job["entrypoint"]
    path = f"{programs['temporal'].parent}:{os.defpath}"
    run = Tool(shell, tmp_path, **job["environment"] | {"TEMPORAL_ADDRESS": address, "PATH": path})
    for _ in range(2):
        await run(outside(job, script))
    config = yaml.safe_load((ROOT / "deploy/compose/nodeward/nodeward.yaml").read_text())
    await ping(await connect(Temporal(address=address, namespace=config["temporal"]["namespace"])))


def temporal_image():
    (image,) = re.findall(
        r"^FROM (temporalio/\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE
    )
    return image


def test_the_image_holds_the_temporal_that_is_tested_and_the_build_gets_its_files():
    assert temporal_image().partition(":")[2] == PACKAGES["temporal"].partition("==")[2]
    copies = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    let_in = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert " ".join(copies).split() == let_in
    assert all((ROOT / name).exists() for name in let_in)


async def test_temporal_answers_from_a_container(monkeypatch):
    """This skips in CI too: an engine cannot be fetched, as a program can."""
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not host.startswith("unix://"):
        pytest.skip("DOCKER_HOST is not a socket on this machine, and no remote engine is used")
    if not Path(host.removeprefix("unix://")).is_socket():
        pytest.skip(f"no Docker engine: {host} is not a socket")
    from docker.errors import DockerException  # noqa: PLC0415 - slow, and seldom needed
    from testcontainers.core.config import testcontainers_config  # noqa: PLC0415
    from testcontainers.core.container import DockerContainer  # noqa: PLC0415

    # A properties file or a Docker context could still name a remote engine.
    monkeypatch.setenv("DOCKER_HOST", host)
    monkeypatch.setattr(testcontainers_config, "tc_properties", {})
    # Its reaper would listen on every address.
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    try:
        container = DockerContainer(temporal_image())
    except DockerException as error:
        pytest.skip(f"no Docker engine answers at {host}: {error}")
    port = free_port()
    container.ports["7233/tcp"] = ("127.0.0.1", port)

    async def answers():
        try:
            await ping(await connect(Temporal(address=f"127.0.0.1:{port}")))
        except ServiceError:
            return False
        return True

    with container.with_command("server start-dev --ip 0.0.0.0"):
        assert await until(answers, within=90)
