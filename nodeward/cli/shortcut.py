"""Reads an operating command's line without Typer's parser, where that line is plain.

Typer converts each value with pydantic, which takes longer to load than `status` takes to run.
Typer still declares the options, and handles help, mistakes and every unusual form.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import typer

from nodeward.cli import operating, rollouts
from nodeward.cli.replies import Command

_CONVERTERS: dict[object, Callable[[Any], object]] = {
    str: str,
    bool: bool,
    int: int,
    int | None: int,
    Path: Path,
    Path | None: Path,
}


def find(words: Sequence[str]) -> partial[None] | None:
    """The command with its arguments, or None if Typer must read the line."""
    commands = operating.COMMANDS
    if words and words[0] == "rollout":
        commands, words = rollouts.COMMANDS, words[1:]
    try:
        command = {one.__name__.replace("_", "-"): one for one in commands}[words[0]]
        return partial(command, **_arguments(command, words[1:]))
    except (LookupError, ValueError):
        return None


def _arguments(command: Command, words: Sequence[str]) -> dict[str, object]:
    alone = typer.Typer(add_completion=False)
    alone.command()(command)
    declared: list[Any] = typer.main.get_command(alone).params
    given, types, arguments = _given(declared, [*words]), get_type_hints(command), {}
    for one in declared:
        variables = [one.envvar] if isinstance(one.envvar, str) else one.envvar or []
        value = given.get(one.name, next(filter(None, map(os.environ.get, variables)), one.default))
        if one.required and one.name not in given:
            raise LookupError(one.name)
        arguments[one.name] = None if value is None else _CONVERTERS[types[one.name]](value)
    return arguments


def _given(declared: list[Any], words: list[str]) -> dict[str, object]:
    options = {flag: one for one in declared for flag in one.opts if flag.startswith("-")}
    positions = [one for one in declared if one not in options.values()]
    given: dict[str, object] = {}
    while words:
        word = words.pop(0)
        flag, has_value, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if not word.startswith("-"):
            given[positions.pop(0).name] = word
        elif not options[flag].is_flag:
            given[options[flag].name] = value if has_value else words.pop(0)
        elif has_value:
            raise ValueError(word)
        else:
            given[options[flag].name] = True
    return given
