"""An action over SSH, against a real sshd."""

import shlex
import time

from nodeward.adapters.actions.base import ActionRequest
from nodeward.adapters.actions.programs import RemoteAction
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.model.actions import ActionIntent
from nodeward.model.nodes import Machine, Node

from .rigs import HOST, NODE


async def run(sshd, *arguments):
    action = RemoteAction(None, sshd.driver()._settings, sshd.folder, Inventory())
    intent = ActionIntent("flash", 0, time.time(), time.time() + 100, "boot")
    node = Node(NODE, "uid", machine=Machine(address=HOST))
    return await action.run(ActionRequest(node, intent, arguments, lambda _: None))


async def test_its_status_and_output_come_back(sshd):
    sshd.then("echo no such bank; exit 3")
    ending = await run(sshd, "flash", "two words")
    assert (ending.status, ending.output.strip()) == (3, "no such bank")
    assert [shlex.split(line) for line in sshd.asked()] == [["flash", "two words"]]


async def test_a_link_that_drops_leaves_the_outcome_unknown(sshd):
    # The parent is this one connection's sshd.
    sshd.then("kill -KILL $PPID")
    ending = await run(sshd, "flash")
    assert (ending.status, ending.cut_off) == (None, True)
