"""Real handshakes and real credentials, with each service."""

import asyncio
import json
import ssl
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import bcrypt
import httpx
import pytest
from aiohttp import web
from kubernetes.aio.config import incluster_config

from nodeward.adapters.metrics import prometheus as prometheus_module
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import api as api_module
from nodeward.adapters.silences.alertmanager import AlertmanagerSilences
from nodeward.adapters.temporal.connection import connect, ping
from nodeward.config.connections import Alertmanager
from nodeward.config.models import Kubernetes, Prometheus, Temporal
from nodeward.errors import ConfigError, ServiceError
from nodeward.programs.process import free_port
from tests.builders import LOST, alert
from tests.production.pki import Authority, grpc_proxy, server_context
from tests.rig import API_TOKEN


async def reach_temporal(address, **keys):
    await ping(await connect(Temporal.model_validate({"address": address, **keys})))


async def ask_prometheus(**keys):
    metrics = PrometheusMetrics(Prometheus.model_validate(keys), Inventory())
    try:
        return await metrics.check()
    finally:
        metrics.close()


@asynccontextmanager
async def gateway(handler, pair):
    app, port = web.Application(), free_port()
    app.add_routes([web.get("/{path:.*}", handler)])
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=server_context(pair)).start()
    try:
        yield f"https://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


async def test_temporal_is_verified_and_an_api_key_implies_tls(temporal, ca, monkeypatch):
    async with grpc_proxy(temporal.settings.address, ca.issue("server")) as (address, calls):
        for keys in ({"tls": True}, {"apiKey": "canary"}):
            with pytest.raises(ServiceError, match="UnknownIssuer"):
                await reach_temporal(address, **keys)
        with pytest.raises(ServiceError, match="NotValidForName"):
            await reach_temporal(address, tls={"caFile": ca.file, "serverName": "other.test"})
        assert not calls

        monkeypatch.setenv("SSL_CERT_FILE", ca.file)
        for tls in ("true", {}):
            await reach_temporal(address, tls=tls)
        assert {call.get("authorization") for call in calls} == {None}
        await reach_temporal(address, apiKey="canary")
        assert calls[-1]["authorization"] == "Bearer canary"
    await reach_temporal(temporal.settings.address, tls="false")


async def test_a_node_is_healed_with_tls_on_both_sides_and_a_renewal_is_picked_up(
    rig, ca, monkeypatch, caplog
):
    far_end = ca.issue("temporal", "temporal.test")
    async with grpc_proxy(rig.temporal.settings.address, far_end, ca) as (address, calls):
        trust = {"caFile": ca.file, "serverName": "temporal.test"}
        with pytest.raises(ServiceError):
            await reach_temporal(address, tls=trust)
        assert not calls

        (rig.folder / "key").write_text("canary\n")
        temporal = {"address": address, "apiKey": "${file:key}", "tls": trust | ca.issue("client")}
        (machine,) = await rig.prepare(config={"temporal": temporal, "tls": ca.issue("receiver")})
        await rig.http.aclose()
        rig.url = rig.url.replace("http", "https")
        rig.http = httpx.AsyncClient(verify=ssl.create_default_context(cafile=ca.file))

        async def is_ready():
            with suppress(httpx.HTTPError):
                return (await rig.http.get(f"{rig.url}/readyz")).is_success

        monkeypatch.setattr(rig, "is_ready", is_ready)
        await rig.run()
        await rig.fire(alert(LOST, machine))
        await rig.released(machine)
        assert {call["authorization"] for call in calls} == {"Bearer canary"}

        remote = "status", "--url", rig.url, "--token", API_TOKEN
        untrusted, trusted = await asyncio.gather(
            rig.cli(*remote, status=1), rig.cli(*remote, "--ca-file", ca.file)
        )
        assert "not trusted" in untrusted and "--ca-file" in untrusted
        assert "gpu" in trusted

        async def shake_hands(authority, name):
            context = ssl.create_default_context(cafile=authority.file)
            _, writer = await asyncio.open_connection(
                "127.0.0.1", rig.port, ssl=context, server_hostname=name
            )
            writer.close()

        Path(rig.config["tls"]["keyFile"]).write_text("half a renewal")
        await shake_hands(ca, "127.0.0.1")
        assert "the old one stays" in caplog.text
        next_ca = Authority(rig.folder, "next")
        next_ca.issue("receiver", "nodeward.test")
        await shake_hands(next_ca, "nodeward.test")
        # With the config, a command knows the certificate itself, whatever name it bears.
        assert "gpu" in await rig.cli("status")
        await rig.http.aclose()
        await rig.stop()


async def test_prometheus_behind_its_own_tls_and_password(prometheus, ca, tmp_path):
    pair, password = ca.issue("server"), "pä:ss word"
    hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()
    tls = {"cert_file": pair["certFile"], "key_file": pair["keyFile"]}
    guard = {"tls_server_config": tls, "basic_auth_users": {"engine": hashed}}
    (tmp_path / "web.json").write_text(json.dumps(guard))
    process, address = prometheus({}, "--web.config.file=web.json")
    url, login = f"https://{address}", {"username": "engine", "password": password}

    async def lets_us_in():
        with suppress(ServiceError):
            (finding,) = await ask_prometheus(url=url, caFile=ca.file, basicAuth=login)
            return "it has no GPU temperature" in finding

    await process.until_ready(lets_us_in, within=20)
    with pytest.raises(ServiceError, match="certificate is not trusted"):
        await ask_prometheus(url=url, basicAuth=login)
    with pytest.raises(ServiceError, match="401"):
        await ask_prometheus(url=url, caFile=ca.file, basicAuth=login | {"password": "wrong"})
    with pytest.raises(ConfigError, match=r"prometheus\.caFile: .* no PEM certificate"):
        await ask_prometheus(url=url, caFile=pair["keyFile"])


async def test_a_gateway_gets_the_token_and_the_tenant(ca, tmp_path, monkeypatch):
    seen = []

    async def answer(request):
        seen.append((request.path, *map(request.headers.get, ("Authorization", "X-Scope-OrgID"))))
        return web.json_response({"data": {"result": []}, "versionInfo": {"version": "0.21.0"}})

    (tmp_path / "netrc").write_text("default login somebody password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with gateway(answer, ca.issue("server")) as url:
        headers = {"X-Scope-OrgID": "team-a"}
        keys = {"url": f"{url}/under", "token": "canary", "caFile": ca.file, "headers": headers}
        await ask_prometheus(**keys)
        silences = AlertmanagerSilences(Alertmanager.model_validate(keys), {"lab": "lab"}, ["node"])
        with pytest.raises(ServiceError, match=r"0\.22 or later"):
            await silences.keep("lab", "n1", ["n1"], [])
        with pytest.raises(ServiceError, match="it is not an Alertmanager API"):
            await silences.remove_all()
        await silences.close()
    paths = ["/under/api/v1/query", "/under/api/v2/status", "/under/api/v2/silences"]
    assert seen == [(path, "Bearer canary", "team-a") for path in paths]


async def test_a_prometheus_that_trickles_is_given_up_on(ca, monkeypatch):
    given_up = asyncio.Event()

    async def trickle(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        while not given_up.is_set():
            await reply.write(b" ")
            await asyncio.sleep(0.02)
        return reply

    monkeypatch.setattr(prometheus_module, "TIMEOUT", 0.3)
    async with gateway(trickle, ca.issue("server")) as url:
        with pytest.raises(ServiceError, match="does not answer: TimeoutError"):
            await ask_prometheus(url=url, caFile=ca.file)
        given_up.set()


async def test_a_pods_token_is_followed_as_it_is_replaced(rig, monkeypatch):
    plane, file = rig.lab.kubernetes, rig.folder / "token"
    (entry,) = json.loads(plane.kubeconfig("nobody").read_text())["clusters"]
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", entry["cluster"]["server"].rpartition(":")[2])
    authority = entry["cluster"]["certificate-authority"]
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", authority)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))

    async def issue(name):
        """Each token is of another account, so that the server can say which it was given."""
        accounts, name = "/api/v1/namespaces/default/serviceaccounts", f"{rig.name}-{name}"
        await rig.create(accounts, {"metadata": {"name": name}})
        issued = await plane.create(f"{accounts}/{name}/token", {"spec": {}})
        file.write_text(issued["status"]["token"] + "\n")

    async def caller():
        reply = await api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return reply.require()["status"]["userInfo"]["username"].rpartition("-")[2]

    file.write_text("one-that-has-expired")
    api = api_module.Api(Kubernetes())
    await api.connect()
    try:
        with pytest.raises(ServiceError, match="401"):
            await caller()
        await issue("first")
        assert await caller() == "first"
        await issue("second")
        monkeypatch.setattr(api_module, "_READ_TOKEN_EVERY", 0)
        assert await caller() == "second"
        file.unlink()
        assert await caller() == "second"
    finally:
        await api.close()


async def test_a_credential_plug_in_that_hangs_is_given_up_on(lab, tmp_path, monkeypatch):
    config = json.loads(lab.kubernetes.kubeconfig("nobody").read_text())
    plug_in = {"command": sys.executable, "args": ["-Sc", "import time; time.sleep(1)"]}
    version = {"apiVersion": "client.authentication.k8s.io/v1"}
    config["users"][0]["user"] = {"exec": plug_in | version}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setattr(api_module, "_LOGIN_TIMEOUT", 0.2)
    with pytest.raises(ConfigError, match="plug-in does not answer"):
        await api_module.Api(Kubernetes(kubeconfig=tmp_path / "kubeconfig")).connect()
