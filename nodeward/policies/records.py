"""Writes a machine's state as records of JSON, and reads it back.

Each field is one record. A field that maps strings to values has one record for each key, so a
decision that changes one node records only that node.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from nodeward.model.protocol import Changes, Records

State = TypeVar("State")

VERSION_KEY, VERSION = "version", "2"
# For a field's metadata. BY_NODE: a table whose changed keys the machine names.
NOT_RECORDED, BY_NODE = {"recorded": False}, {"by_node": True}


@dataclass(frozen=True, slots=True)
class _Field:
    adapter: TypeAdapter[Any]
    is_table: bool
    by_node: bool
    # A value that cannot change in place is written only when it has been replaced.
    is_frozen: bool


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def as_type(kind: Any, value: object) -> Any:
    """Plain JSON as that type."""
    return adapter(kind).validate_python(value)


class Schema(Generic[State]):
    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self.fields: dict[str, _Field] = {}
        for key in (key for key in fields(kind) if key.metadata != NOT_RECORDED):
            is_table = get_origin(key.type) is dict and get_args(key.type)[0] is str
            value: Any = get_args(key.type)[1] if is_table else key.type
            params = getattr(value, "__dataclass_params__", None)
            is_frozen = value in (str, int, float) or bool(params and params.frozen)
            self.fields[key.name] = _Field(
                adapter(value), is_table, key.metadata == BY_NODE, is_frozen
            )

    def read(self, records: Records) -> tuple[State, dict[str, Exception]]:
        """The state, and the nodes that have a record which cannot be read."""
        if (version := records.get(VERSION_KEY, VERSION)) != VERSION:
            raise ValueError(f"the state has format {version}, and this release reads {VERSION}")
        whole = {key: value for key, value in records.items() if key in self.fields}
        state: State = self._kind(
            **{key: self.fields[key].adapter.validate_json(value) for key, value in whole.items()}
        )
        return state, self.update(state, {k: v for k, v in records.items() if k not in whole})

    def update(self, state: State, changes: Changes) -> dict[str, Exception]:
        unreadable: dict[str, Exception] = {}
        for key, text in changes.items():
            name, _, item = key.partition("/")
            if not (known := self.fields.get(name)):
                continue
            if known.is_table and text is None:
                getattr(state, name).pop(item, None)
            elif known.is_table and text:
                try:
                    getattr(state, name)[item] = known.adapter.validate_json(text)
                except ValidationError as error:
                    if not known.by_node:
                        raise
                    unreadable[item] = error
            elif text:
                setattr(state, name, known.adapter.validate_json(text))
        return unreadable


class Recorder(Generic[State]):
    """Finds what has changed in a state since its records were last written."""

    def __init__(self, schema: Schema[State], records: Records) -> None:
        self._schema = schema
        self._hashes = {key: hash(text) for key, text in records.items()}
        # Each table as it was last written. None until the first call has compared everything.
        self._tables: dict[str, dict[str, Any]] | None = None

    def changes(self, state: State, nodes: Collection[str] = ()) -> Changes:
        """`nodes` are those whose entries in the tables marked BY_NODE may have changed."""
        changes: Changes = {}
        unseen = set(self._hashes) if self._tables is None else set()
        for key, text in self._write(state, nodes):
            unseen.discard(key)
            if text is None:
                unseen.add(key)
            elif self._hashes.get(key) != hash(text):
                changes[key], self._hashes[key] = text, hash(text)
        changes |= {key: None for key in sorted(unseen) if self._hashes.pop(key, None) is not None}
        self._tables = {
            name: dict(getattr(state, name))
            for name, known in self._schema.fields.items()
            if known.is_table and not known.by_node
        }
        return changes

    def _write(self, state: State, nodes: Collection[str]) -> Iterator[tuple[str, str | None]]:
        yield VERSION_KEY, VERSION
        by_node = {}
        for name, known in self._schema.fields.items():
            value = getattr(state, name)
            if known.by_node:
                by_node[name] = value
            elif not known.is_table:
                yield name, known.adapter.dump_json(value).decode()
            else:
                before = self._tables[name] if self._tables else {}
                yield from ((f"{name}/{key}", None) for key in before.keys() - value.keys())
                for key, item in value.items():
                    if not (known.is_frozen and before.get(key) is item):
                        yield f"{name}/{key}", _brief(known, item)
        # A node's records repeat its IDs, so they compress best side by side.
        for node in sorted(set().union(*by_node.values()) if self._tables is None else nodes):
            for name, table in by_node.items():
                item = table.get(node)
                yield (
                    f"{name}/{node}",
                    None if item is None else _brief(self._schema.fields[name], item),
                )


def _brief(known: _Field, item: Any) -> str:
    return known.adapter.dump_json(item, exclude_defaults=known.by_node).decode()
