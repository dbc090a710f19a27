"""What a script sees of the commands: exit codes, JSON, and the reason that it gave."""

import asyncio
import json
import sys
from contextlib import nullcontext

import pytest
import typer

from nodeward.cli import client, replies
from nodeward.cli.commands import app
from nodeward.cli.main import main
from nodeward.faults.bundle import Card, DiagnosticBundle
from nodeward.policies.drain.jobs import Job
from nodeward.programs.process import free_port
from nodeward.views.models import NodeView
from nodeward.views.node import with_remediation
from tests.builders import LOST
from tests.policies.remediation.workflow import START, Workflow
from tests.server.test_roles import Fleet


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nodeward", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, capsys.readouterr().out

    return run


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def call(run, fleet, monkeypatch):
    loop = asyncio.new_event_loop()

    def exchange(method, url, path, headers, body, _):
        headers = headers | {"Content-Type": "application/json"}
        asked = fleet.http.request(method, url + path, content=body, headers=headers)
        reply = loop.run_until_complete(asked)
        return reply.status_code, reply.content

    def call(*arguments, token="admin"):
        code, output = run(*arguments, "--url", "127.0.0.1:1", "--token", token, "--json")
        return code, json.loads(output)

    monkeypatch.setattr(client, "exchange", exchange)
    yield call
    loop.close()


def test_each_kind_of_error_has_its_exit_code_and_is_json(call):
    for arguments, token, expected in (
        (("show", "absent"), "admin", (3, "not-found")),
        (("pause", "lab/a"), "viewer", (4, "refused")),
        (("status",), "wrong", (4, "refused")),
        (("heal", "lab-a1", "--fault", "Odd"), "admin", (1, "failed")),
        *(((verb,), "admin", (2, "usage")) for verb in ("pause", "resume", "abort", "approve")),
        (("show",), "admin", (2, "usage")),
    ):
        code, answer = call(*arguments, token=token)
        assert (code, answer["error"]) == expected
        assert answer["message"]
    code, (reply,) = call("retry", "lab-a1")
    assert (code, reply["accepted"]) == (4, False)


def test_an_engine_that_is_down_has_its_own_exit_code(run):
    code, output = run("status", "--json", "--url", f"127.0.0.1:{free_port()}")
    assert (code, json.loads(output)["error"]) == (5, "engine-down")


def test_status_shows_the_reason_of_a_pause_and_of_a_rollouts_pause(call):
    call("rollout", "start", "far/r", "-l", "gpu", "--yes", "--reason", "new kernel")
    call("rollout", "pause", "r", "--reason", "too slow")
    assert call("pause", "lab/a", "--reason", "power work")[0] == 0
    _, status = call("status")
    assert "(reason: power work)" in status["pools"][0]["paused"]
    assert status["rollouts"][0]["reason"] == "new kernel"
    assert "(reason: too slow)" in status["rollouts"][0]["waitingFor"]

    call("pause", "--all")
    code, (reply,) = call("resume", "lab/b")
    assert (code, reply["message"][:33]) == (4, "Not resumed. Every pool is paused")


def flags_by_command(command, path=""):
    if not (inside := getattr(command, "commands", None)):
        return {path.strip(): {flag for one in command.params for flag in one.opts}}
    return {
        name: flags
        for word, one in inside.items()
        for name, flags in flags_by_command(one, f"{path} {word}").items()
    }


def test_every_command_that_changes_the_fleet_takes_a_reason_and_a_name():
    only_read = {"status", "show", "history", "report", "rollout status", "check", "rules"}
    on_this_machine = {"init", "serve", "worker", "demo", "inject", "rehearse"}
    commands = flags_by_command(typer.main.get_command(app))
    without = {name for name, flags in commands.items() if not {"--reason", "--as"} <= flags}
    assert without == only_read | on_this_machine


def test_every_command_that_calls_the_engine_can_trust_a_private_ca():
    commands = flags_by_command(typer.main.get_command(app))
    calling = {name: flags for name, flags in commands.items() if "--token" in flags}
    assert {"status", "report", "history"} < {*calling}
    assert not [name for name, flags in calling.items() if "--ca-file" not in flags]


@pytest.mark.parametrize(("log", "code"), [("audit.log", 0), ("absent/audit.log", 1)])
def test_a_handover_is_put_on_record_and_goes_on_if_it_cannot_be(
    run, tmp_path, monkeypatch, log, code
):
    async def hand_over_cluster(handover, *_):
        handover.undone.append("a taint")

    monkeypatch.setattr("nodeward.app.handover.open_adapters", lambda *_: nullcontext())
    monkeypatch.setattr("nodeward.app.handover._hand_over_cluster", hand_over_cluster)
    config = tmp_path / "nodeward.yaml"
    cluster = {"name": "lab", "kubernetes": {}}
    config.write_text(json.dumps({"clusters": [cluster], "auditLog": log, "policies": ["p.yaml"]}))
    ended, shown = run("handover", "--config", str(config), "--as", "ana", "--reason", "moving")
    assert ended == code
    assert "Handover by ana (reason: moving)." in shown and "Undone: a taint" in shown
    if not code:
        entry = json.loads((tmp_path / log).read_text())
        assert (entry["by"], entry["cluster"], entry["params"]["why"]) == ("ana", "lab", "moving")
        assert run("report", "--audit-log", str(tmp_path / log))[0] == 0


@pytest.mark.parametrize("command", ["", "resume", "rollout", "rollout start"])
def test_help_gives_a_flag_no_type(run, command):
    shown = run(*command.split(), "--help")[1]
    assert "--help" in shown and "<bool>" not in shown


def test_a_selector_commands_only_the_nodes_that_were_confirmed(call, fleet, monkeypatch):
    monkeypatch.setattr(replies, "_NODES_AT_ONCE", 3)
    monkeypatch.setattr(replies, "confirm_nodes", lambda *_, yes: fleet.lab.add("new", pool="a"))
    _, answers = call("maintenance", "-l", "pool=a", "--for", "1h")
    assert [one["subject"] for one in answers] == ["lab-a1", "lab-a2", "far-a1", "far-a2"]


def test_a_terminal_gets_a_page_and_a_program_gets_all(call, run, fleet, monkeypatch):
    monkeypatch.setattr("nodeward.cli.operating._PAGE", 3)
    fleet.lab.fire(*fleet.lab.inventory.nodes)
    assert len(call("status")[1]["incidents"]) == 4

    def shown(*more):
        return run("status", "--url", "127.0.0.1:1", "--token", "admin", *more)[1]

    assert "Showing 3 of 4 incidents, the most urgent first. Use --offset 3" in shown()
    assert (shown("--all").count(LOST), "Showing" in shown("--all")) == (4, False)
    nothing = shown("--phase", "rebooting")
    assert "The filters match 0." in nothing and "No open incident" not in nothing


def test_the_version_is_printed_and_commands_are_completed(run, monkeypatch):
    assert run("--version")[1].startswith("nodeward 0.")
    monkeypatch.setenv("_NODEWARD_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "nodeward abort --re")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert run()[1].split() == ["--reason"]


def test_a_node_has_its_jobs_and_hardware_as_fields():
    state = Workflow().machine.state
    state.jobs = [Job("ml/train", ["train-0"], 1, 8, all_gpus=64, nodes=8)]
    state.bundles = [DiagnosticBundle(START, driver="570", cards=[Card("a", "0"), Card("b", "1")])]
    state.evidence[0].gpu, state.evidence[0].xid = "1", "79"
    shown = with_remediation(NodeView(cluster="lab", node="n0"), state).model_dump()
    assert [(j["name"], j["gpus"], j["gangGpus"]) for j in shown["jobs"]] == [("ml/train", 8, 64)]
    hardware = shown["hardware"]
    assert [(gpu["id"], gpu["suspect"]) for gpu in hardware["gpus"]] == [("a", False), ("b", True)]
    assert (hardware["driver"], hardware["xids"]) == ("570", [79])

    state.jobs, state.jobs_trouble = [], "No answer."
    assert with_remediation(NodeView(cluster="lab", node="n0"), state).jobs is None
