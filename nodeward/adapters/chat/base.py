"""What the engine needs from a chat service. A call that fails raises ServiceError."""

from collections.abc import Callable, Mapping
from typing import Protocol

from nodeward.config.roles import Role
from nodeward.errors import ServiceError
from nodeward.views.chat import Card, Click


class MessageGoneError(ServiceError):
    """The message was deleted, or may no longer be edited."""


class ForgedError(ServiceError):
    """A callback's signature is missing, wrong or too old."""


class Chat(Protocol):
    """`tag` names a message. With `unsure_since`, it may have been posted since then already."""

    async def post(self, card: Card, tag: str, unsure_since: float = 0.0) -> str:
        """Start a thread, and return its ID."""

    async def update(self, thread: str, card: Card, tag: str) -> None: ...

    async def reply(
        self, thread: str, text: str, tag: str, unsure_since: float = 0.0, *, call: bool = False
    ) -> None:
        """With `call`, the approvers are notified."""

    async def whisper(self, click: Click, text: str) -> None:
        """Answer so that only the one who clicked sees it."""

    async def role_of(self, user: str) -> Role | None:
        """None: they may press no button."""

    def read_callback(self, body: bytes, headers: Mapping[str, str]) -> list[Click]:
        """The clicks in an HTTP callback. Raises ForgedError, or BadRequestError."""

    async def listen(self, on_click: Callable[[Click], None]) -> None:
        """Receive clicks over a connection of our own, if one is configured. It never returns."""

    async def check(self) -> list[str]:
        """What would stop a post or an approval. It posts nothing."""

    async def close(self) -> None: ...
