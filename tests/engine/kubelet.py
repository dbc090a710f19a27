"""The part of a kubelet that runs the engine's chore pods on paper, and serves their logs."""

import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from nodeward.programs.process import free_port


class Kubelet:
    def __init__(self):
        self.port, self.pods, self._logs = free_port(), {}, {}
        # Given the machine and the pod: an exit code and the output, a raw status, or None to hang.
        self.program = lambda machine, pod: (0, "")

    def ran(self, kind):
        return [pod for name, pod in self.pods.items() if name.startswith(f"{kind}-")]

    def start(self, machine, pod):
        name = pod["metadata"]["name"]
        self.pods[name] = pod
        ending = self.program(machine, pod)
        if not isinstance(ending, tuple):
            return ending
        code, self._logs[name] = ending
        return status_of(pod, "Failed" if code else "Succeeded", terminated={"exitCode": code})

    async def log(self, request):
        return web.Response(text=self._logs[request.match_info["pod"]])


def status_of(pod, phase, **state):
    container = {"name": pod["spec"]["containers"][0]["name"], "state": state}
    known = {"image": "image", "imageID": "", "ready": False, "restartCount": 0}
    return {"phase": phase, "containerStatuses": [container | known]}


@asynccontextmanager
async def kubelet_of(rig):
    kubelet, app = Kubelet(), web.Application()
    app.add_routes([web.get("/containerLogs/{namespace}/{pod}/{container}", kubelet.log)])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(rig.lab.folder / f"certs/apiserver.{kind}" for kind in ("crt", "key")))
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", kubelet.port, ssl_context=tls).start()
        rig.fleet.on_task_pod = kubelet.start
        yield kubelet
    finally:
        await runner.cleanup()
