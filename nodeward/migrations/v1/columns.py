"""Reads format 1's payloads as plain JSON. Large ones were written column by column, under LZMA."""

import json
import lzma
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import accumulate, islice
from typing import Any

from temporalio.api.common.v1 import Payload


def read_payloads(payloads: Sequence[Payload]) -> list[Any]:
    return [*map(_read_payload, payloads)]


def _read_payload(payload: Payload) -> Any:
    match payload.metadata.get("encoding"):
        case b"binary/null":
            return None
        case b"binary/zlib":
            return _read_payload(Payload.FromString(zlib.decompress(payload.data)))
        case b"binary/columns":
            table, columns = json.loads(lzma.decompress(payload.data))
            return _read(payload.metadata["kind"].decode(), columns, table)[0]
    return json.loads(payload.data)


def _read(shape: Any, column: Any, table: list[Any]) -> list[Any]:
    if shape == "plain":
        return list(column)
    if shape == "shared":
        # Texts and times are in the table. The column has the steps from one index to the next.
        return [table[index] for index in accumulate(column)]
    if isinstance(shape, str):
        parts = (_read(_shapes()[shape].get(k, "plain"), v, table) for k, v in column.items())
        return [dict(zip(column, row, strict=True)) for row in zip(*parts, strict=True)]
    (container, *shapes), (sizes, *written) = shape, column
    read = [_read(part, some, table) for part, some in zip(shapes, written, strict=True)]
    items = zip(*read, strict=True) if container == "dict" else iter(read[0])
    if container == "optional":
        return [next(items) if size else None for size in sizes]
    return [(dict if container == "dict" else list)(islice(items, size)) for size in sizes]


@cache
def _shapes() -> dict[str, dict[str, Any]]:
    """How each field of each type was written. One that is not listed is plain JSON."""
    shapes: dict[str, dict[str, Any]] = json.loads(
        (files(__package__) / "columns.json").read_bytes()
    )
    return shapes
