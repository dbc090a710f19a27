"""What becomes of a node whose data cannot be read: it stays listed, and nothing is done to it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from nodeward.model.nodes import Gpus, Hold, Node, RebootIntent
from nodeward.model.wording import one_line

Value = TypeVar("Value")


# As a time, the year 2242. A time in milliseconds is far larger, and a real count far smaller.
_LARGEST = 2**33
# It becomes part of a workflow ID, for which Temporal allows 1,000 bytes.
_LONGEST_INCIDENT = 400
_MOST_DIGITS = 18
_LONGEST_NAME, _LONGEST_MARK = 512, 2**16
_MOST_ADDRESSES, _MOST_RESOURCES, _MOST_LABELS, _MOST_FAULTS = 300, 64, 2000, 100


def as_name(text: str) -> str:
    """An ID or address that a node gave, made fit for a log. Those that differ still do."""
    if len(text) <= _LONGEST_NAME and text.isprintable():
        return text
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
    return f"{one_line(text, 40)} #{digest}"


def as_number(text: str) -> int | None:
    """None unless it is a whole number that could be a time or a count."""
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else None


def as_addresses(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(as_name, given))[:_MOST_ADDRESSES]


def as_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Raises ValueError if there are too many: to leave some out could change the node's pool."""
    if len(labels) > _MOST_LABELS:
        raise ValueError(f"it has more than {_MOST_LABELS} labels")
    # One pass over all the text, since this runs for each node of a fleet.
    texts = (*labels, *labels.values())
    if "".join(texts).isprintable() and max(map(len, texts), default=0) <= _LONGEST_NAME:
        return dict(labels)
    return {as_name(key): as_name(value) for key, value in labels.items()}


def check_gpus(gpus: Gpus) -> Gpus:
    """Raises ValueError. They are written into a hold, which must be readable again."""
    if (
        len(gpus.resources) + len(gpus.rdma) > _MOST_RESOURCES
        or len(gpus.offered) > _MOST_RESOURCES
    ):
        raise ValueError(f"it has more than {_MOST_RESOURCES} kinds of device")
    in_range(gpus.cards)
    for name, count in (*gpus.resources.items(), *gpus.rdma.items(), *gpus.offered.items()):
        _require_name(name)
        in_range(count)
    return gpus


def in_range(value: Value) -> Value:
    """Raise ValueError unless each number within could be a time or a count, and each text a name.

    It is slow on a whole node, so give it only numbers and small records.
    """
    if isinstance(value, int | float):
        if not 0 <= value < _LARGEST:
            raise ValueError(f"{value} is out of range")
    elif isinstance(value, str):
        _require_name(value)
    elif isinstance(value, Hold):
        _require_incident(value.incident)
        if len(value.faults) > _MOST_FAULTS:
            raise ValueError(f"it names more than {_MOST_FAULTS} faults")
        # What it restores is somebody else's text, and is never shown.
        in_range([value.faults, value.since, value.boot_id, value.aborted_by, value.version])
        check_gpus(value.gpus)
        for one in value.actions:
            in_range([one.name, one.attempt / 1000, one.began, one.until, one.boot_id])
    elif isinstance(value, RebootIntent):
        _require_incident(value.incident)
        # After a retry, the attempt is a time in milliseconds.
        in_range([value.attempt / 1000, value.rung, value.boot_id, value.at, value.version])
        in_range(value.cut_at)
    elif isinstance(value, list):
        for item in value:
            in_range(item)
    elif is_dataclass(value):
        in_range([getattr(value, field.name) for field in fields(value)])
    return value


def _require_name(text: str) -> None:
    if as_name(text) != text:
        raise ValueError("a name is too long, or has a control character")


def _require_incident(incident: str) -> None:
    if not (0 < len(incident.encode()) <= _LONGEST_INCIDENT and incident.isprintable()):
        raise ValueError("the incident's ID is empty, too long, or has a control character")


def read_mark(kind: TypeAdapter[Value], text: str | bytes) -> Value:
    """Parse what nodeward stored on a node. Raises ValueError.

    A damaged mark must not count as absent: it may be the only record of a reboot.
    """
    if len(text) > _LONGEST_MARK:
        raise ValueError("it is too long")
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
        node = read()
        in_range(node.ready_since)
        return replace(
            node,
            labels=as_labels(node.labels),
            addresses=as_addresses(node.addresses),
            boot_id=as_name(node.boot_id),
            machine=replace(node.machine, address=as_name(node.machine.address)),
            whole_gpus=check_gpus(node.whole_gpus),
        )
    except Exception as error:  # noqa: BLE001 - one node must not stop the list
        return last_known(name, known, explain("record", error))
