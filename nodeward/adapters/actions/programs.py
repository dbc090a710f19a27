"""Actions that are a command, here or over SSH. After a crash, neither can be found again."""

import time
from collections.abc import Awaitable
from pathlib import Path

from nodeward.adapters.actions.base import ActionRequest, Ending
from nodeward.adapters.power.base import NotSentError
from nodeward.adapters.power.identity import request_for
from nodeward.adapters.power.program import Ended, OverdueError, lacking_program, run_program
from nodeward.adapters.power.ssh import target_of
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.actions import SiteAction, SshAction
from nodeward.errors import ServiceError

_CONNECT_WITHIN = 30


class CommandAction:
    def __init__(self, action: SiteAction, folder: Path) -> None:
        self.action, self._folder = action, folder

    async def run(self, request: ActionRequest) -> Ending:
        return await _ending(run_program(request.arguments, self._folder, _time_left(request)))

    async def find(self, request: ActionRequest) -> None:
        return None

    async def check(self) -> list[str]:
        return lacking_program(self.action.arguments[0], self._folder)


class RemoteAction:
    def __init__(self, action: SiteAction, ssh: SshAction, folder: Path, nodes: Inventory) -> None:
        self.action, self._ssh, self._inventory = action, ssh, nodes
        self._client = SshClient(ssh, folder)

    async def run(self, request: ActionRequest) -> Ending:
        node, limit = request.node, _time_left(request)
        machine = request_for(node, node.boot_id, 0.0, self._inventory.nodes.values())
        host, options = target_of(self._ssh, machine)
        options += [f"ConnectTimeout={_CONNECT_WITHIN}"] * (limit > 2 * _CONNECT_WITHIN)
        return await _ending(self._client.run(host, request.arguments, limit, options))

    async def find(self, request: ActionRequest) -> None:
        return None

    async def check(self) -> list[str]:
        return await self._client.check(_CONNECT_WITHIN)


def _time_left(request: ActionRequest) -> float:
    return request.intent.until - time.time()


async def _ending(running: Awaitable[Ended]) -> Ending:
    try:
        ended = await running
    except NotSentError:
        raise
    except OverdueError as error:
        return Ending(None, error.output, "it did not end in time")
    except ServiceError as error:
        return Ending(None, trouble=str(error), cut_off=True)
    if ended.status < 0:
        return Ending(None, ended.output, f"it was ended by signal {-ended.status}")
    return Ending(ended.status, ended.output)
