"""What becomes of a node whose data cannot be read: it stays listed, and nothing is done to it."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from nodeward.model.nodes import Hold, Node, RebootIntent
from nodeward.model.wording import one_line

Value = TypeVar("Value")


# As a time, the year 2242. A time in milliseconds is far larger, and a real count far smaller.
_LARGEST = 2**33
# It becomes part of a workflow ID, for which Temporal allows 1,000 bytes.
_LONGEST_INCIDENT = 400


def in_range(value: Value) -> Value:
    """Raise ValueError unless each number within the value could be a time or a count."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | float):
        if not 0 <= value < _LARGEST:
            raise ValueError(f"{value} is out of range")
    elif isinstance(value, Hold) and not 0 < len(value.incident.encode()) <= _LONGEST_INCIDENT:
        raise ValueError("the incident's ID is empty or too long")
    elif isinstance(value, RebootIntent):
        # After a retry, the attempt is a time in milliseconds.
        in_range([value.attempt / 1000, value.rung, value.at, value.version])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            if not isinstance(item, str):
                in_range(item)
    elif is_dataclass(value):
        for field in fields(value):
            in_range(getattr(value, field.name))
    return value


def read_mark(kind: TypeAdapter[Value], text: str | bytes) -> Value:
    """Parse what nodeward stored on a node. Raises ValueError.

    A damaged mark must not count as absent: it may be the only record of a reboot.
    """
    return in_range(kind.validate_json(text, strict=True))


def explain(part: str, error: Exception) -> str:
    why = str(error) if isinstance(error, ValueError) else repr(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        why = " ".join(map(str, (*first["loc"], first["msg"])))
    return f"nodeward cannot read the node's {part} ({one_line(why, 100)}). Correct it to continue."


def blocked(node: Node, problem: str) -> Node:
    """With a problem, the node is not cordoned, drained, rebooted or passed by a verification."""
    return replace(node, busy=problem, unreadable=True) if problem else node


def last_known(name: str, known: Node | None, problem: str) -> Node:
    return blocked(known or Node(name, name, ready=False), problem)


def read_or_keep(name: str, known: Node | None, read: Callable[[], Node]) -> Node:
    try:
        return in_range(read())
    except Exception as error:  # noqa: BLE001 - one node must not stop the list
        return last_known(name, known, explain("record", error))
