"""A pod may run under any UID, and the image has a name for only one."""

import subprocess

from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.programs.conda import find_programs
from tests.adapters.power.rigs import lacking, program


async def test_the_embedded_temporal_starts_under_a_uid_that_has_no_name(tmp_path):
    nameless = f"{program('unshare', 'util-linux')} --map-user=54321"
    if subprocess.run([*nameless.split(), "true"], check=False).returncode:
        lacking("this user may not make a user namespace")
    temporal = (await find_programs(["temporal"], print))["temporal"]
    (tmp_path / "run").write_text(f"#!/bin/sh\nexec {nameless} '{temporal}' \"$@\"\n")
    (tmp_path / "run").chmod(0o755)
    server = TemporalServer(tmp_path / "run", tmp_path)
    try:
        await server.start()
    finally:
        server.process.kill()
