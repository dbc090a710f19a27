import shlex
import shutil
from dataclasses import replace

import pytest

from .rigs import HOST, held_port, in_doubt, make_key, not_sent, request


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

    shutil.copyfile(sshd.folder / "client", tmp_path / "open")
    (tmp_path / "open").chmod(0o644)
    (mode,) = await sshd.driver(identityFile=tmp_path / "open").check()
    assert "bad permissions" in mode


async def test_without_the_client_nothing_is_sent(sshd, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "OpenSSH client" in (await sshd.driver().check())[0]
    assert "cannot be run" in await not_sent(sshd.driver())
