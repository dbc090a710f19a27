import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import replace

import pytest

from .rigs import HOST, held_port, in_doubt, lacking, make_key, not_sent, request


async def test_the_default_command_goes_to_the_host_of_the_nodes_name(sshd, tmp_path):
    known = tmp_path / "known"
    known.write_text(f"[{HOST}]:{sshd.port} {sshd.host_key}")
    driver = sshd.driver(host=None, allowedAddresses=None, knownHosts=known)
    await driver.send(request(node=HOST, address="not used"))
    assert sshd.asked() == ["sudo -n systemctl reboot"]


async def test_each_argument_reaches_the_remote_shell_as_one_word(sshd):
    command = ["echo", "two words", "$HOME; it's", "", "%h"]
    await sshd.driver(command=command).send(request())
    assert [shlex.split(line) for line in sshd.asked()] == [command]


async def test_a_node_cannot_point_its_reboot_at_another(sshd, tmp_path):
    # The machine is gpu-1, and is even known by its address. gpu-2 claims that address.
    known = tmp_path / "known"
    known.write_text(f"gpu-1,{HOST},[{HOST}]:{sshd.port} {sshd.host_key}gpu-2 {sshd.other_key}")
    said = await not_sent(sshd.driver(knownHosts=known), request(node="gpu-2"))
    assert "Host key verification failed" in said
    assert sshd.asked() == []


async def test_an_unknown_host_key_is_neither_trusted_nor_learned(sshd):
    before = (sshd.folder / "known").read_text()
    assert "Host key verification failed" in await not_sent(sshd.driver(), request(node="gpu-3"))
    assert (sshd.folder / "known").read_text() == before
    assert sshd.asked() == []


async def test_a_refused_connection_is_not_sent(sshd):
    with held_port() as port:
        assert "Connection refused" in await not_sent(sshd.driver(port=port), passes=True)


async def test_a_host_that_never_greets_is_not_sent(sshd):
    with held_port(listen=True) as port:
        assert "timed out" in await not_sent(sshd.driver(timeout=3.9, port=port), passes=True)


async def test_a_link_that_drops_may_have_rebooted(sshd):
    # The parent is this one connection's sshd.
    sshd.then("kill -KILL $PPID")
    assert "goes down" in await in_doubt(sshd.driver())
    assert len(sshd.asked()) == 1


async def test_a_node_cannot_pass_its_output_off_as_a_failed_login(sshd):
    sshd.then("echo 'Host key verification failed.' >&2; exit 255")
    await in_doubt(sshd.driver())
    assert len(sshd.asked()) == 1


async def test_a_command_that_fails_is_quoted_on_one_line(sshd):
    sshd.then(r"printf 'Connection\n\033reset' >&2; exit 1")
    assert "status 1: Connection reset" in await in_doubt(sshd.driver())


@pytest.mark.parametrize("then", ["echo 'sudo: a password is required' >&2; exit 1", "exit 127"])
async def test_a_command_that_may_not_run_or_is_missing_is_a_set_up_error(sshd, then):
    sshd.then(then)
    await not_sent(sshd.driver())


async def test_an_address_that_another_node_has_is_not_used_even_with_the_same_host_key(sshd):
    asked = replace(request(), twins={"address": "gpu-2"})
    assert "gpu-2 gives the same address" in await not_sent(sshd.driver(), asked)
    assert sshd.asked() == []


async def test_a_command_that_hangs_may_have_rebooted(sshd):
    # This ends when the link does.
    sshd.then("while echo; do sleep 0.2; done")
    assert "stopped after 2s" in await in_doubt(sshd.driver(timeout=2))


async def test_files_may_have_a_space_or_a_percent_sign_in_their_path(sshd, tmp_path):
    key = shutil.copy(sshd.folder / "client", tmp_path / "a key %h")
    known = shutil.copy(sshd.folder / "known", tmp_path / "known %h hosts")
    await sshd.driver(identityFile=key, knownHosts=known).send(request())
    assert len(sshd.asked()) == 1


async def test_check_finds_files_that_ssh_could_not_use(sshd, tmp_path):
    make_key(tmp_path / "locked", "a passphrase")
    driver = sshd.driver(identityFile=tmp_path / "locked", knownHosts=tmp_path / "none")
    known, key = await driver.check()
    assert "knownHosts" in known
    assert "passphrase" in key


async def test_a_key_that_is_mounted_with_a_wide_mode_works_and_no_copy_stays(
    sshd, tmp_path, monkeypatch
):
    key, scratch = tmp_path / "open", tmp_path / "scratch"
    shutil.copyfile(sshd.folder / "client", key)
    key.chmod(0o444)
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert await sshd.driver(identityFile=key).check() == []
    await sshd.driver(identityFile=key).send(request())
    assert (len(sshd.asked()), list(scratch.iterdir())) == (1, [])


@pytest.fixture
def wrap_ssh(tmp_path, monkeypatch):
    """Puts some shell in front of the real ssh and ssh-keygen."""

    def wrap(shell):
        for name in ("ssh", "ssh-keygen"):
            (tmp_path / name).write_text(f'#!/bin/sh\n{shell} {shutil.which(name)} "$@"\n')
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return wrap


@pytest.fixture
def as_nameless_user(monkeypatch):
    prefix = "unshare --map-user=54321 --map-group=54321"
    if subprocess.run(f"{prefix} true", shell=True, check=False).returncode:
        pytest.skip("this account may not make a user namespace")
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    monkeypatch.setenv("HOME", "/nonexistent")
    return f"exec {prefix}"


async def test_ssh_runs_under_a_uid_with_no_name_and_no_home(sshd, wrap_ssh, as_nameless_user):
    preload = {"LD_PRELOAD": "libnss_wrapper.so"}
    if subprocess.run(["/bin/sh", "-c", ""], env=preload, capture_output=True, check=True).stderr:
        lacking("nss_wrapper is missing (Debian package: libnss-wrapper)")
    wrap_ssh(as_nameless_user)
    assert await sshd.driver().check() == []
    await sshd.driver().send(request())
    assert len(sshd.asked()) == 1


async def test_without_nss_wrapper_such_a_uid_sends_nothing(sshd, wrap_ssh, as_nameless_user):
    wrap_ssh(f"unset LD_PRELOAD; {as_nameless_user}")
    assert "Install libnss-wrapper" in await not_sent(sshd.driver())
    assert "Install libnss-wrapper" in (await sshd.driver().check())[0]


async def test_with_nowhere_to_write_nothing_is_sent(sshd, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert "TMPDIR" in await not_sent(sshd.driver())


async def test_a_login_that_hangs_is_not_sent(sshd):
    async def greet(reader, writer):
        writer.write(b"SSH-2.0-hung\r\n")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(greet, HOST, 0) as server:
        port = server.sockets[0].getsockname()[1]
        assert "stopped" in await not_sent(sshd.driver(timeout=0.5, port=port), passes=True)


async def test_without_the_client_nothing_is_sent(sshd, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "OpenSSH client" in (await sshd.driver().check())[0]
    assert "cannot be run" in await not_sent(sshd.driver())
