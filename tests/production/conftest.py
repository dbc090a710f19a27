import json

import pytest

from nodeward.lab.monitoring import monitoring_server
from nodeward.programs.process import free_port
from tests.production.pki import Authority


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def prometheus(lab, tmp_path):
    """Starts a Prometheus of the test's own. Gives the process and its address."""
    started = []

    def start(config, *options):
        program, address = lab.programs["prometheus"], f"127.0.0.1:{free_port()}"
        (file := tmp_path / "prometheus.json").write_text(json.dumps(config))
        started.append(monitoring_server("prometheus", program, file, address, *options))
        started[-1].start()
        return started[-1], address

    yield start
    for process in started:
        process.kill()
