"""A model as a page of the manual, with one table for each block."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from nodeward.config.keys import Key, Value, blocks_in, keys_of
from nodeward.model.fields import format_duration

_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}
_HEAD = ["| key | value | default | meaning |", "| --- | --- | --- | --- |"]
_LEGEND = {
    "duration": "A *duration* is a number and a unit (`ms`, `s`, `m`, `h`, `d`, `w`): `1h30m`.",
    "share": "A *share* is a count of nodes, or a percentage of them: `3`, `20%`.",
    "name": "A *name* holds letters, digits, `.`, `_` and `-`.",
    "address": "An *address* is `host:port`.",
    "path": "A relative *path* starts at the config file.",
    "secret": "A *secret* is never shown. Read it in with `${NAME}` or `${file:PATH}`.",
    "time of day": 'A *time of day* runs from `"00:00"` to `"23:59"`.',
}


def reference_page(model: type[BaseModel], path: str, introduction: str) -> str:
    """`path` is where the model's keys lie in the file, or nothing for its top."""
    blocks = list(blocks_of(model, path))
    kinds = {kind for _, keys in blocks for key in keys for kind in _kinds(key.value)}
    lines = [introduction, "", *(f"- {text}" for kind, text in _LEGEND.items() if kind in kinds)]
    for at, keys in blocks:
        lines += ["", f"## {at or 'Top level'}", ""]
        lines += _HEAD if keys else ["It has no keys."]
        for key in keys:
            cells = (
                f"`{key.name}`",
                _words(key.value, _below(at, key)),
                _default(key),
                key.meaning,
            )
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def blocks_of(model: type[BaseModel], path: str) -> Iterator[tuple[str, list[Key]]]:
    keys = [key for key in keys_of(model) if not key.hidden]
    yield path, keys
    for key in keys:
        for inner in blocks_in(key.value):
            yield from blocks_of(inner, _below(path, key))


def _below(path: str, key: Key) -> str:
    return f"{path}.{key.name}".removeprefix(".") + {"list": "[]", "map": ".NAME"}.get(
        key.value.kind, ""
    )


def _kinds(value: Value) -> set[str]:
    return {value.kind}.union(*map(_kinds, value.parts))


def _words(value: Value, path: str) -> str:
    parts = [_words(part, path) for part in value.parts]
    choices = [f"`{_inline(choice)}`" for choice in value.choices]
    match value.kind:
        case "block":
            anchor = "".join(letter for letter in path.lower() if letter.isalnum())
            return " or ".join([f"[block](#{anchor})", *choices])
        case "choice":
            return " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))
        case "either":
            return " or ".join(parts)
        case "switch":
            return "`true` or `false`"
        case "map":
            return f"map to {parts[0]}"
        case "list":
            full = "non-empty " if value.bounds.get("min_length") else ""
            return f"{full}list of {parts[0]}" + (", or just one" if value.accepts_single else "")
    show = format_duration if value.kind == "duration" else "{:.10g}".format
    limits = [
        f"{words} {show(value.bounds[b])}" for b, words in _BOUNDS.items() if b in value.bounds
    ]
    return ", ".join([value.kind, *limits])


def _default(key: Key) -> str:
    if key.required:
        return "required"
    return "" if key.default in (None, [], {}) else f"`{_inline(key.default)}`"


def _inline(default: Any) -> str:
    if isinstance(default, list):
        return f"[{', '.join(map(_inline, default))}]"
    # Without quotes, YAML would read `*` as an alias and `{node}` as a block.
    plain = isinstance(default, str) and default[:1] not in ("", "*", "{")
    return default if plain else json.dumps(default)
