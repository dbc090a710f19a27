import json

import pytest

from nodeward.programs.process import Process, free_port
from tests.production.pki import Authority


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def prometheus(lab, tmp_path):
    """Starts a Prometheus of the test's own. Gives the process and its address."""
    started = []

    def start(config, *options):
        address = f"127.0.0.1:{free_port()}"
        (tmp_path / "prometheus.json").write_text(json.dumps(config))
        argv = ["--config.file=prometheus.json", f"--web.listen-address={address}", *options]
        started.append(Process("prometheus", [lab.programs["prometheus"], *argv], tmp_path))
        started[-1].start()
        return started[-1], address

    yield start
    for process in started:
        process.kill()
