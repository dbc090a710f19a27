"""A real PostgreSQL on loopback."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import psycopg

from nodeward.programs.process import Process, free_port

PASSWORD = "s3cret-for-tests"


def find_postgres():
    """The folder of its programs. Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._user = programs, folder, []
        self.port = free_port()
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            ids = f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}"
            self._user = ["setpriv", *ids, "--clear-groups"]
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        self._run("initdb", "-N", "-Upostgres", "-EUTF8", "-Ascram-sha-256", "--pwfile=password")
        options = ["-h127.0.0.1", f"-p{self.port}", "-k", "", "-F"]
        self.process = Process("postgres", self._command("postgres", *options), folder)

    def url(self, name, user="postgres"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement, name="postgres"):
        with psycopg.connect(self.url(name), autocommit=True) as connection:
            connection.execute(statement)

    async def start(self):
        async def answers():
            try:
                self.execute("SELECT 1")
            except psycopg.OperationalError:
                return False
            return True

        if not self.process.running:
            self.process.start()
            await self.process.until_ready(answers)

    def stop(self):
        if self.process.running:
            self._run("pg_ctl", "stop", "--mode=fast")
        self.process.kill()

    def _command(self, program, *arguments):
        return [*self._user, self._programs / program, "-D", "data", *arguments]

    def _run(self, *command):
        subprocess.run(
            self._command(*command), cwd=self._folder, env={"PATH": os.defpath}, check=True
        )
