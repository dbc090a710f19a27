"""Reboots by running the operator's own program, with an argument list and no shell."""

import re
from collections.abc import Sequence
from pathlib import Path

from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.adapters.power.program import NOT_STARTED, lacking_program, run_program
from nodeward.errors import ServiceError


class CommandRebooter:
    repeatable = False

    def __init__(self, settings: Sequence[str], cluster: str, folder: Path, timeout: float) -> None:
        self._command, self._cluster = settings, cluster
        self._folder, self._timeout = folder, timeout

    async def send(self, request: RebootRequest) -> None:
        values = {"node": request.node, "cluster": self._cluster, "providerID": request.provider_id}
        needs_id = any("{providerID}" in argument for argument in self._command)
        # The node sets its own provider ID, which must not become an option of the command.
        if needs_id and not re.fullmatch(r"\w+://[!-~]+", request.provider_id):
            raise NotSentError("the node has no usable spec.providerID")
        if needs_id and (twin := request.twins.get("provider_id")):
            raise NotSentError(f"{twin} gives the same provider ID")
        argv = [
            re.sub(r"\{(node|cluster|providerID)\}", lambda m: values[m[1]], a)
            for a in self._command
        ]
        ended = await run_program(argv, self._folder, self._timeout)
        if ended.status:
            raise (NotSentError if ended.status in NOT_STARTED else ServiceError)(str(ended))

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A command that has run cannot be undone."""

    async def check(self) -> list[str]:
        return lacking_program(self._command[0], self._folder)
