"""Reads YAML and JSON files into plain data, with the line number of each key."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nodeward.config.text import decode
from nodeward.errors import ConfigError

KeyPath = tuple[str | int, ...]

_REFERENCE = re.compile(r"\$(\$?)\{(?:([A-Za-z_][A-Za-z0-9_]*)|file:([^}\0]*))\}")
_LARGEST_FILE = 2**20
# These count each alias as all that it stands for. A policy has a few hundred values.
_MOST_VALUES, _DEEPEST, _LONGEST_VALUE = 20_000, 40, 2**16
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the models to convert, so the label `1.10` is not `1.1`."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, file: Path, text: str) -> None:
        super().__init__(text)
        self._file, self._depth = file, 0
        self._values = self._characters = 0
        # For each anchor: the values and characters that an alias of it adds.
        self._sizes: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Stops at the limits, before any alias is expanded."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        place = f"{self._file}:{event.start_mark.line + 1}"
        if self._depth >= _DEEPEST:
            raise ConfigError(f"{place}: it is nested more than {_DEEPEST} levels deep")
        values, characters = self._values, self._characters
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node not in self._sizes:
                raise ConfigError(f"{place}: the alias *{event.anchor} refers to itself")
            self._values += self._sizes[node][0]
            self._characters += self._sizes[node][1]
        else:
            self._values += 1
            if isinstance(node, yaml.ScalarNode):
                node.value = _whole_characters(place, node.value)
                self._characters += len(node.value)
            if event.anchor:
                self._sizes[node] = self._values - values, self._characters - characters
        if self._values > _MOST_VALUES or self._characters > _LARGEST_FILE:
            raise ConfigError(
                f"{place}: with its aliases written out, the file has more than "
                f"{_MOST_VALUES:,} values or 1 MiB of text"
            )
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A key with nothing after it is an empty block, which no list or switch accepts.

        Read as left out, a list whose entries are all commented out would mean "all of them".
        """
        empty = yaml.MappingNode("tag:yaml.org,2002:map", [])
        node.value = [
            (key, empty if value.tag == _KEPT_TAGS[0] and not value.value else value)
            for key, value in node.value
        ]
        return super().construct_mapping(node, deep)


@dataclass(frozen=True)
class Document:
    file: Path
    data: Any
    lines: dict[KeyPath, int]

    def place(self, keys: KeyPath = ()) -> str:
        """`file:line: key.path`, with the line of the nearest key that is in the file."""
        known = (keys[:length] for length in range(len(keys), -1, -1))
        line = next((self.lines[prefix] for prefix in known if prefix in self.lines), 1)
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        return f"{self.file}:{line}" + (f": {path.removeprefix('.')}" if keys else "")

    def within(self, *keys: str | int) -> "Document":
        data = self.data
        for key in keys:
            data = data[key]
        depth = len(keys)
        lines = {path[depth:]: line for path, line in self.lines.items() if path[:depth] == keys}
        return Document(self.file, data, lines)

    def with_environment(self) -> "Document":
        """Replace each `${NAME}` and `${file:PATH}`. After parsing, no value can become YAML."""
        return Document(self.file, self._expand(self.data, ()), self.lines)

    def _expand(self, value: Any, keys: KeyPath) -> Any:
        def replace(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if not found[2]:
                return self._read_secret(found[3].strip(), keys)
            if found[2] not in os.environ:
                raise ConfigError(f"{self.place(keys)}: the variable {found[2]} is not set")
            return os.environ[found[2]]

        if isinstance(value, dict):
            return {key: self._expand(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, (*keys, index)) for index, item in enumerate(value)]
        return _REFERENCE.sub(replace, value) if isinstance(value, str) else value

    def _read_secret(self, path: str, keys: KeyPath) -> str:
        place = self.place(keys)
        if not path:
            raise ConfigError(f"{place}: name the file, as in ${{file:/run/secrets/token}}")
        file = self.file.parent / os.path.expanduser(path)  # noqa: PTH111 - this one never raises
        try:
            with file.open("rb") as opened:
                raw = opened.read(_LARGEST_FILE + 1)
            if len(raw) > _LARGEST_FILE:
                raise ConfigError(f"{place}: {file} is larger than 1 MiB")
            text = raw.decode("utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise ConfigError(f"{place}: {file} cannot be read: {error.strerror}") from error
        except UnicodeDecodeError:
            # The cause is dropped, since it holds the file's bytes.
            raise ConfigError(f"{place}: {file} is not UTF-8 text") from None
        if not text:
            raise ConfigError(f"{place}: {file} is empty")
        return text


def read_documents(file: Path) -> list[Document]:
    """The file's non-empty documents."""
    text = read_text(file)
    try:
        loader = _TextLoader(file, _without_harmless_tabs(text))
        documents = []
        while loader.check_node():
            node = loader.get_node()
            lines: dict[KeyPath, int] = {(): node.start_mark.line + 1} if node else {}
            _index(file, node, (), lines)
            if (data := loader.construct_document(node)) is not None:
                documents.append(Document(file, data, lines))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = ". Indent with spaces, not tabs" if "\\t" in str(error.problem) else ""
        if "but got '{'" in str(error.problem):
            hint = '. Inside {...}, write "${NAME}" in quotes'
        for number, written in enumerate(text.splitlines()[:line], start=1):
            if "\xa0" in written.partition("#")[0]:
                hint = f". Line {number} has a no-break space. Replace it with a plain one"
        raise ConfigError(f"{file}:{line}: this is not YAML: {error.problem}{hint}") from error
    except (
        yaml.YAMLError,
        ValueError,
        LookupError,
        AttributeError,
        TypeError,
        OverflowError,
    ) as error:
        # A tag such as !!bool or !!timestamp on the wrong text raises these.
        raise ConfigError(f"{file}: this is not YAML: {error}") from error
    except RecursionError as error:
        raise ConfigError(f"{file}: it is nested too deeply") from error
    return documents


def read_bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            raw = opened.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"{file}: cannot be read: {error.strerror}") from error
    if len(raw) > _LARGEST_FILE:
        raise ConfigError(f"{file}: it is larger than 1 MiB")
    return raw


def read_text(file: Path) -> str:
    if (text := decode(read_bytes(file))) is None:
        raise ConfigError(f"{file}: this is not UTF-8. Save the file as UTF-8")
    return text


def _whole_characters(place: str, text: str) -> str:
    """JSON escapes an emoji as two halves, which PyYAML does not join."""
    if len(text) > _LONGEST_VALUE:
        raise ConfigError(f"{place}: this value is longer than 64 KiB")
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ConfigError(f"{place}: a \\u escape here is only half of a character") from None


def _without_harmless_tabs(text: str) -> str:
    """PyYAML refuses tabs at the end of a line, and JSON that is indented with them."""
    try:
        json.loads(text)
    except ValueError:
        return re.sub(r"(?<![ \t])[ \t]++(?=\r?\n|\Z)", "", text)
    return text.replace("\t", " ")


def _index(file: Path, node: yaml.Node | None, keys: KeyPath, lines: dict[KeyPath, int]) -> None:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            lines[*keys, index] = item.start_mark.line + 1
            _index(file, item, (*keys, index), lines)
    elif isinstance(node, yaml.MappingNode):
        for key, item in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{file}:{line}: a key must be text. Put quotes around it")
            path = (*keys, key.value)
            if path in lines:
                raise ConfigError(
                    f"{file}:{line}: {key.value} is given twice, first on line {lines[path]}. "
                    "Between two policies, put a line that says ---"
                )
            lines[path] = line
            _index(file, item, path, lines)
