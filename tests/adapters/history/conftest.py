import os
import tempfile
import uuid
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from nodeward.adapters.history.service import open_history
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.errors import ServiceError
from nodeward.programs.conda import find_programs

from .kit import config_in
from .postgres import Postgres, find_postgres

# A workflow is deleted only after these queues have recorded that it closed.
_QUICK_DELETES = [
    f'history.{queue}ProcessorUpdateAckInterval="200ms"' for queue in ("transfer", "visibility")
]


def _give_up(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="package")
async def server(tmp_path_factory):
    """A Temporal without the rest of the lab."""
    try:
        programs = await find_programs(["temporal"], print)
    except ServiceError as error:
        _give_up(str(error))
    server = TemporalServer(
        programs["temporal"], tmp_path_factory.mktemp("temporal"), tuning=_QUICK_DELETES
    )
    try:
        await server.start()
        yield server
    finally:
        server.process.kill()


@pytest.fixture(scope="package")
async def client(server):
    return await connect(server.settings)


@pytest.fixture(scope="package")
def installed_postgres():
    if not (programs := find_postgres()):
        _give_up("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    # Another user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(programs, Path(folder))
        yield postgres
        postgres.stop()


@pytest.fixture
def cluster():
    return f"c{uuid.uuid4().hex[:8]}"


@pytest.fixture
async def postgres(installed_postgres, cluster):
    """It has an empty database with the cluster's name."""
    await installed_postgres.start()
    installed_postgres.execute(f"CREATE DATABASE {cluster}")
    return installed_postgres


@pytest.fixture
def postgres_url(postgres, cluster):
    return postgres.url(cluster)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


@pytest.fixture
async def replica(server, cluster, tmp_path):
    """Opens the history as one more process would."""
    async with AsyncExitStack() as stack:

        async def open_one(url=None, folder=".", **temporal):
            temporal = {"address": server.settings.address, **temporal}
            config = config_in(tmp_path / folder, cluster, url, temporal=temporal)
            client = await connect(config.temporal, lazy=True)
            return await stack.enter_async_context(open_history(config, config.temporal, client))

        yield open_one
