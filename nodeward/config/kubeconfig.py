"""Which context a kubeconfig is on. `kubectl config use-context` can change that at any time."""

import os
from functools import lru_cache
from pathlib import Path

import yaml

_DEFAULT = "~/.kube/config"


def contexts_of(file: Path) -> tuple[tuple[str, ...], str]:
    """The names of its contexts, and the current one. A file that cannot be read has none."""
    try:
        return _parse(file.expanduser().read_bytes())
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError):
        return (), ""


def in_use() -> tuple[str, str]:
    """The context that kubectl would use now, if any, and the file that defines it."""
    paths = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    files = [str(Path(path).expanduser().absolute()) for path in paths] or [_DEFAULT]
    found = {file: contexts_of(Path(file)) for file in files}
    context = next((current for _, current in found.values() if current), "")
    return context, next((file for file in files if context in found[file][0]), files[0])


@lru_cache(maxsize=16)
def _parse(content: bytes) -> tuple[tuple[str, ...], str]:
    config = yaml.safe_load(content)
    names = tuple(str(context["name"]) for context in config.get("contexts") or [])
    return names, str(config.get("current-context") or "")
