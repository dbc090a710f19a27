"""What the engine needs in order to silence a node. A call that fails raises ServiceError."""

from collections.abc import Sequence
from typing import Protocol

from nodeward.policies.spec.policy import Spec


class Silences(Protocol):
    # False: none is to be made, though earlier ones can still be removed.
    enabled: bool

    async def keep(
        self, cluster: str, node: str, aliases: Sequence[str], specs: Sequence[Spec]
    ) -> None:
        """Make or prolong the node's silences. They spare every alert that `specs` could read."""

    async def remove(self, cluster: str, node: str) -> None: ...

    async def remove_all(self) -> list[str]:
        """End every silence of the config's clusters. Returns `cluster/node: ID` for each."""

    async def check(self) -> list[str]:
        """What is wrong with the set-up. Changes nothing."""

    async def close(self) -> None: ...
