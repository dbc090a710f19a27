"""Writes changed records as the chunks of text that a workflow keeps. Large ones are compressed."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from itertools import islice

import zstandard

from nodeward.model.protocol import Changes, Records

# Smaller chunks stay readable in the Temporal UI.
_COMPRESS_ABOVE = 64 * 1024
_COMPRESSED = "zstd:"
_RECORDS_PER_CHUNK = 1000


def pack(text: str) -> str:
    if len(text) <= _COMPRESS_ABOVE:
        return text
    return _COMPRESSED + b64encode(zstandard.compress(text.encode(), level=1)).decode()


def unpack(chunk: str) -> str:
    if not chunk.startswith(_COMPRESSED):
        return chunk
    return zstandard.decompress(b64decode(chunk.removeprefix(_COMPRESSED))).decode()


def to_chunks(changes: Iterable[tuple[str, str | None]]) -> list[str]:
    """One line for each record: its key, a tab, and its JSON, or nothing if it is deleted."""
    lines = (f"{json.dumps(key)}\t{value or ''}" for key, value in changes)
    return [pack(text) for text in iter(lambda: "\n".join(islice(lines, _RECORDS_PER_CHUNK)), "")]


def changes_in(chunks: Iterable[str]) -> Changes:
    return dict(_lines(chunks))


def records_in(chunks: Iterable[str]) -> Records:
    return {key: value for key, value in changes_in(chunks).items() if value}


def _lines(chunks: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    for chunk in chunks:
        for line in unpack(chunk).split("\n"):
            key, _, value = line.partition("\t")
            yield json.loads(key), value or None
