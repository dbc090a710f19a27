"""A model as a page of the manual, with one table for each block. No table is printed twice."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from nodeward.config.keys import Key, Value, blocks_in, keys_of
from nodeward.model.fields import format_duration

_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_KINDS = {"whole number": "integer", "switch": "boolean"}
_SHORT = 8
_HEAD = ["| key | value | meaning |", "| --- | --- | --- |"]
_LEGEND = {
    "duration": "A *duration* is a number and a unit (`ms`, `s`, `m`, `h`, `d`, `w`): `1h30m`.",
    "share": "A *share* is a count of nodes, or a percentage of them: `3`, `20%`.",
    "name": "A *name* holds letters, digits, `.`, `_` and `-`.",
    "address": "An *address* is `host:port`.",
    "path": "A relative *path* starts at the config file.",
    "secret": "A *secret* is never shown. Load it with `${NAME}` or `${file:PATH}`.",
    "time of day": 'A *time of day* runs from `"00:00"` to `"23:59"`.',
}


@dataclass
class _Section:
    path: str
    keys: list[Key]
    # The keys that its table shows. The others are in the table of `base`.
    rows: list[Key]
    base: "_Section | None"


def reference_page(model: type[BaseModel], path: str, introduction: str) -> str:
    """`path` is where the model's keys lie in the file, or nothing for its top."""
    sections: list[_Section] = []
    _add_sections(model, path, sections)
    kinds = {kind for section in sections for key in section.keys for kind in _kinds(key.value)}
    lines = [introduction, "", *(f"- {text}" for kind, text in _LEGEND.items() if kind in kinds)]
    for section in sections:
        lines += ["", f"## {_title(section)}", ""]
        if section.base:
            shared = _series([f"`{k.name}`" for k in section.keys if k not in section.rows], "and")
            lines += [f"It has {shared} as in {_link(section.base)}.", *[""] * bool(section.rows)]
        rows = [_cells(key, section, sections) for key in section.rows]
        if len(rows) > 1:
            lines += [*_HEAD, *map(_table_row, rows)]
        elif rows:
            lines.append("{} ({}): {}".format(*rows[0]))
        elif not section.base:
            lines.append("It has no keys.")
    return "\n".join(lines) + "\n"


def blocks_of(model: type[BaseModel], path: str) -> Iterator[tuple[str, list[Key]]]:
    keys = _shown_keys(model)
    yield path, keys
    for key in keys:
        for inner in blocks_in(key.value):
            yield from blocks_of(inner, _below(path, key))


def _shown_keys(model: type[BaseModel]) -> list[Key]:
    return [key for key in keys_of(model) if not key.hidden]


def _add_sections(model: type[BaseModel], path: str, sections: list[_Section]) -> None:
    """Skip a block that is already there. Refer to an earlier table for keys that it has too."""
    keys = _shown_keys(model)
    if any(section.keys == keys for section in sections):
        return
    base = max(sections, key=lambda section: sum(k in section.rows for k in keys), default=None)
    rows = [key for key in keys if not base or key not in base.rows]
    if len(keys) - len(rows) < 2:
        # One row is easier to read again than to look up.
        base, rows = None, keys
    sections.append(_Section(path, keys, rows, base))
    for key in rows:
        for inner in blocks_in(key.value):
            _add_sections(inner, _below(path, key), sections)


def _title(section: _Section) -> str:
    return section.path or "Top level"


def _anchor(section: _Section) -> str:
    words = _title(section).lower().split()
    return "#" + "-".join("".join(filter(str.isalnum, word)) for word in words)


def _link(section: _Section) -> str:
    return f"[{_title(section)}]({_anchor(section)})"


def _meaning(key: Key, section: _Section, sections: list[_Section]) -> str:
    """A long one is printed once, even if the key's defaults differ."""
    same = key.name, key.meaning
    first = next(s for s in sections if any((k.name, k.meaning) == same for k in s.rows))
    is_repeated = first is not section and len(key.meaning.split()) > _SHORT
    return f"As in {_link(first)}." if is_repeated else key.meaning


def _cells(key: Key, section: _Section, sections: list[_Section]) -> tuple[str, ...]:
    value = _words(key.value, sections)
    if key.required:
        value += ", required"
    elif key.default not in (None, [], {}):
        value += f", default `{_inline(key.default)}`"
    return f"`{key.name}`", value, _meaning(key, section, sections)


def _table_row(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _below(path: str, key: Key) -> str:
    return f"{path}.{key.name}".removeprefix(".") + {"list": "[]", "map": ".NAME"}.get(
        key.value.kind, ""
    )


def _kinds(value: Value) -> set[str]:
    return {value.kind}.union(*map(_kinds, value.parts))


def _words(value: Value, sections: list[_Section]) -> str:
    parts = [_words(part, sections) for part in value.parts]
    choices = [f"`{_inline(choice)}`" for choice in value.choices]
    if value.model:
        keys = _shown_keys(value.model)
        section = next(section for section in sections if section.keys == keys)
        return _series([f"[block]({_anchor(section)})", *choices], "or")
    match value.kind:
        case "choice" | "either":
            return _series(choices or parts, "or")
        case "map":
            return f"map to {parts[0]}"
        case "list":
            return f"{parts[0]} or list" if value.accepts_single else f"list of {parts[0]}"
    show = format_duration if value.kind == "duration" else "{:.10g}".format
    limits = [f"{sign}{show(value.bounds[b])}" for b, sign in _BOUNDS.items() if b in value.bounds]
    return f"{_KINDS.get(value.kind, value.kind)} {' and '.join(limits)}".strip()


def _series(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _inline(default: Any) -> str:
    if isinstance(default, list):
        return f"[{', '.join(map(_inline, default))}]"
    # Without quotes, YAML would read `*` as an alias and `{node}` as a block.
    plain = isinstance(default, str) and default[:1] not in ("", "*", "{")
    return default if plain else json.dumps(default)
