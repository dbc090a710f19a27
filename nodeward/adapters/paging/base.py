"""What the engine needs from a pager. A call that fails raises ServiceError."""

from typing import Protocol

from nodeward.model.pages import PageText


class Pager(Protocol):
    """`key` names a page. Each call may be repeated."""

    # It changes with the place that pages go to, and reveals no secret.
    fingerprint: str

    async def trigger(self, key: str, page: PageText) -> None: ...

    async def resolve(self, key: str) -> None: ...

    async def check(self) -> list[str]:
        """What would stop a page. It pages nobody."""

    async def close(self) -> None: ...
