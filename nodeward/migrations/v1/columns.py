"""Writes a large state column by column, so that it fits in one of Temporal's payloads.

Ten thousand incidents are nearly alike. As JSON, each repeats every key and sentence, and names
its node's IDs in places too far apart for a compressor to notice. Here all values of one field
lie together, and each text or time is written once. Fields go by name, as in JSON: one that is
missing gets its default, and one that is unknown is skipped.
"""

import lzma
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import accumulate, chain, count, islice, pairwise
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

# Quick, and with a memory long enough to find a GPU's ID again in the sentence that names it.
_LZMA = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 4 * 2**20}]


def pack(value: object) -> bytes:
    table: defaultdict[str | float, int] = defaultdict(count().__next__)
    columns = _write(type(value), [value], table.__getitem__)
    return lzma.compress(to_json([list(table), columns]), filters=_LZMA)


def unpack(kind: Any, packed: bytes) -> Any:
    table, columns = from_json(lzma.decompress(packed))
    return _read(kind, columns, table)[0]


def _write(kind: Any, values: Sequence[Any], place_of: Callable[[Any], int]) -> Any:
    if kind in (str, float):
        # Neighbours mostly have the same place in the table or the next, so the steps are small.
        return [this - last for last, this in pairwise([0, *map(place_of, values)])]
    if is_dataclass(kind):
        return {
            key.name: _write(key.type, [getattr(value, key.name) for value in values], place_of)
            for key in fields(kind)
        }
    if not (parts := _parts(kind)):
        return _plain(kind).dump_python([*values], mode="json")
    if isinstance(kind, UnionType):
        values = [() if value is None else (value,) for value in values]
    items = [[*chain.from_iterable(values)]]
    if get_origin(kind) is dict:
        items.append([item for value in values for item in value.values()])
    written = (_write(part, some, place_of) for part, some in zip(parts, items, strict=True))
    return [[*map(len, values)], *written]


def _read(kind: Any, column: Any, table: list[Any]) -> list[Any]:
    if kind in (str, float):
        return [table[place] for place in accumulate(column)]
    if isinstance(kind, type) and is_dataclass(kind):
        known = [key for key in fields(kind) if key.name in column]
        names = [key.name for key in known]
        rows = zip(*(_read(key.type, column[key.name], table) for key in known), strict=True)
        return [kind(**dict(zip(names, row, strict=True))) for row in rows]
    if not (parts := _parts(kind)):
        return _plain(kind).validate_json(to_json(column))
    sizes, *written = column
    read = [_read(part, some, table) for part, some in zip(parts, written, strict=True)]
    items = zip(*read, strict=True) if get_origin(kind) is dict else iter(read[0])
    if isinstance(kind, UnionType):
        return [next(items) if size else None for size in sizes]
    container = get_origin(kind)
    return [container(islice(items, size)) for size in sizes]


def _parts(kind: Any) -> tuple[Any, ...]:
    """What a container holds: its items, or its keys and values. `X | None` holds an X or none."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (list, dict):
        return parts
    if (origin, parts[1:]) in ((tuple, (...,)), (UnionType, (NoneType,))):
        return parts[:1]
    return ()


@cache
def _plain(kind: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(list[kind])
