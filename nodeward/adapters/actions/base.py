"""What the engine needs from whatever runs an action."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from nodeward.adapters.power.base import NotSentError
from nodeward.config.actions import PLACEHOLDER, SiteAction
from nodeward.model.actions import ActionIntent
from nodeward.model.nodes import Node
from nodeward.model.wording import one_line

# Neither an option nor anything that a shell would act on, even inside `sh -c`.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:,-]{0,999}")


@dataclass(frozen=True, slots=True)
class ActionRequest:
    node: Node
    intent: ActionIntent
    arguments: Sequence[str]
    # Is told how a run that has not ended stands.
    say: Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Ending:
    # None: the program did not end by itself, or was not seen to.
    status: int | None
    output: str = ""
    # What became of it, where there is no status.
    trouble: str = ""
    # Its link or its pod was cut off, as happens when the machine goes down.
    cut_off: bool = False


class ActionRunner(Protocol):
    action: SiteAction

    async def run(self, request: ActionRequest) -> Ending:
        """Raises NotSentError if it certainly has not run, and no other ServiceError."""

    async def find(self, request: ActionRequest) -> Ending | None:
        """Follow a run that was started earlier to its end. None: it cannot be found."""

    async def check(self) -> list[str]:
        """What would stop it from running. It runs nothing."""


def filled(arguments: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """The values come from alerts and nodes. Raises NotSentError unless each is a plain word."""

    def value_of(found: re.Match[str]) -> str:
        if not (value := values[found[1]]):
            raise NotSentError(f"it needs {found[0]}, and the incident names none")
        if not _PLAIN.fullmatch(value):
            raise NotSentError(f'{found[0]} would be "{one_line(value, 60)}", which is no name')
        return value

    return [PLACEHOLDER.sub(value_of, argument) for argument in arguments]
