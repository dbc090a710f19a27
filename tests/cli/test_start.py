"""The operating commands start fast, and read their line and the config as the slow code would."""

import subprocess
import sys
import threading
from functools import wraps
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import typer
from typer.testing import CliRunner

from nodeward.cli import operating, rollouts, shortcut
from nodeward.cli.client import Engine
from nodeward.cli.layout import table
from nodeward.config.access import load_access
from nodeward.errors import ConfigError, EngineDownError
from tests.policies.coordinator.world import World

HEAVY = {"pydantic", "httpx", "rich", "asyncio", "charset_normalizer", "temporalio", "certifi"}
LIST_MODULES = """
import atexit, sys
before = {*sys.modules}  # A .pth file may import anything.
atexit.register(lambda: print(*sys.modules.keys() - before, file=sys.stderr))
from nodeward.cli.main import main
main()
"""


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        self.send_response(self.server.code)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.server.body.encode())

    def do_POST(self):
        """It hangs up."""
        self.rfile.read(int(self.headers["Content-Length"]))


@pytest.fixture
def engine():
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        server.asked, server.code, server.body = [], 200, "{}"
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_status_imports_nothing_heavy(engine, tmp_path):
    (world := World()).fire("n1")
    engine.body = world.status().model_dump_json()
    (tmp_path / "nodeward.yaml").write_text(f"# é\nlisten: {engine.address}\napiToken: word\n")
    command = [sys.executable, "-c", LIST_MODULES, "status"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("n1" in done.stdout, engine.asked[0][1]) == (True, "Bearer word")
    assert HEAVY & {*done.stderr.split()} == set()


def test_a_redirect_is_not_followed_with_the_token(engine):
    engine.code, engine.body = 302, ""
    with pytest.raises(EngineDownError, match="not a nodeward engine"):
        Engine(None, engine.address, "word").status()
    assert len(engine.asked) == 1


def test_a_command_without_an_answer_may_have_been_applied(engine):
    with pytest.raises(EngineDownError, match="may have been applied") as raised:
        Engine(None, f"http://me:secret@{engine.address}").post("pause", all=True)
    assert "secret" not in str(raised.value)


def by_typer(command, words):
    app, given = typer.Typer(), {}
    app.command()(wraps(command)(lambda **arguments: given.update(arguments)))
    assert CliRunner().invoke(app, words).exit_code == 0
    return given


EVERY_COMMAND = [
    *(([], one) for one in operating.COMMANDS),
    *((["rollout"], one) for one in rollouts.COMMANDS),
]
OWN_WORDS = {
    "status": "--limit=5 --offset 0 --all --phase a,b -l x=y",
    "show": "a=b",
    "heal": "n1 --fault X --fault Y -y --reason --help",
    "maintenance": "--for 4h --selector=a=b --as=",
    "take_out": "--reason=why n1",
    "approve": "n1 --id 7",
    "rollout start": "r -l gpu --max-failed 2 --plan",
    "rollout status": "r -w",
}


@pytest.mark.parametrize(("group", "command"), EVERY_COMMAND)
def test_the_shortcut_reads_a_line_as_typer_does(group, command, monkeypatch):
    monkeypatch.setenv("NODEWARD_TOKEN", "word")
    monkeypatch.setenv("NODEWARD_URL", "overridden")
    monkeypatch.setenv("NODEWARD_CONFIG", "")
    name = " ".join([*group, command.__name__])
    words = f"--json {OWN_WORDS.get(name, 'r' * len(group))} --url here --ca-file ca.pem".split()
    found = shortcut.find([*name.replace("_", "-").split(), *words])
    assert (found.func, found.keywords) == (command, by_typer(command, words))


@pytest.mark.parametrize(
    "line",
    [
        *("", "rollout", "serve", "status --help", "show", "show a b", "heal n1", "retry -- n1"),
        *("status --url", "status --limit x", "pause --all=no", "pause --al", "retry -yl a"),
    ],
)
def test_any_other_line_is_left_to_typer(line):
    assert shortcut.find(line.split()) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("listen: null\napiToken: null", ("http://127.0.0.1:8080", "", None)),
        ("listen: '[::]:1'\ntls: {certFile: c, keyFile: k}", ("https://[::1]:1", "", "c")),
        ("\nlisten: nowhere", 'yaml:2: listen: "nowhere" is not an address'),
        ("apiToken: two words", "yaml:1: apiToken: a token is one word"),
        ("tls: {keyFile: k}", "tls.certFile: this key is required"),
        ("listen: [a]", "listen: it must be text"),
    ],
)
def test_the_config_is_read_or_refused_with_its_line(text, expected, tmp_path):
    (file := tmp_path / "nodeward.yaml").write_text(text)
    keys = ["listen", "apiToken", "tls"]
    if isinstance(expected, str):
        with pytest.raises(ConfigError, match=expected):
            load_access(file, keys)
    else:
        url, token, cert = expected
        assert load_access(file, keys) == (url, token, cert and tmp_path / cert)


def test_a_table_wraps_only_in_a_terminal_and_passes_on_no_escape(monkeypatch):
    rows = [("n1", "a\nb", "\x1b[2J" + " word" * 8)]
    assert [*table("XYZ", rows)][1:] == ["n1  a   [2J" + " word" * 8, "    b"]
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert [*table("XYZ", rows)][1:] == ["n1  a   [2J" + " word" * 5, "    b  word word word"]
