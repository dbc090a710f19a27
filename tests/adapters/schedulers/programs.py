"""Programs whose behaviour is written in Python, and a machine that runs nothing."""

import time
import uuid
from contextlib import asynccontextmanager

from aiohttp import web

from nodeward.programs.process import free_port
from tests.adapters.power.rigs import program

_SCRIPT = """#!/bin/sh
reply=$(printf '%s\\n' "$@" | {curl} -sf --noproxy '*' --data-binary @- {url}) || exit 255
printf '%s\\n' "$reply" | tail -n +2
exit "$(printf '%s\\n' "$reply" | head -n 1)"
"""


@asynccontextmanager
async def serving(routes):
    app, port = web.Application(), free_port()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield port
    finally:
        await runner.cleanup()


@asynccontextmanager
async def fake_program(path, behave):
    """`behave(*arguments)` gives the program's status and output."""

    async def run(request):
        status, output = await behave(*(await request.text()).splitlines())
        return web.Response(text=f"{status}\n{output}")

    async with serving([web.post("/", run)]) as port:
        url = f"http://127.0.0.1:{port}/"
        path.write_text(_SCRIPT.format(curl=program("curl", "curl"), url=url))
        path.chmod(0o755)
        yield str(path)


class Host:
    """What the commands under `hosts` reach. Every node of a test's cluster is this one."""

    def __init__(self):
        self.boot_id, self.booted = str(uuid.uuid4()), time.time() - 86400
        self.answers, self.gpus, self.verdict = True, 2, (0, "all well")
        self.asked, self.commands = [], {}

    def boot(self):
        self.boot_id, self.booted = str(uuid.uuid4()), time.time()

    async def __call__(self, node, *command):
        if not self.answers:
            return 255, "no route to host"
        self.asked.append(command[0])
        match command:
            case ("cat", "/proc/sys/kernel/random/boot_id", "/proc/uptime"):
                return 0, f"{self.boot_id}\n{time.time() - self.booted:.2f} 0.00"
            case ("nvidia-smi", "-L"):
                return 0, "\n".join(f"GPU {n}: H100 (UUID: GPU-{n})" for n in range(self.gpus))
            case ("burn-in",):
                return self.verdict
        await self.commands[" ".join(command)](node)
        return 0, ""
