"""Lists in a NodeHealer that may not be left with no value.

Deleting a list's last entry leaves its bare key, which means the default. For these lists, the
default acts on more than any entry did.
"""

import json
from contextlib import suppress

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.errors import ConfigError

IN_THE_SPEC = ("unhealthyConditions", "conditionSources")
# Each with the list whose entries have it.
IN_ENTRIES = {"ladder": "runbooks", "days": "maintenanceWindows"}

_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def complaint(key: str) -> str:
    none = "" if key == "days" else ", or write [] for none"
    return f"{key} has no value. List its entries{none}"


def refuse_bare_lists(raw: Json) -> None:
    """`kubectl apply` drops a bare key, but notes what it read."""
    stored, applied = raw.get("spec") or {}, {}
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        applied = dict(json.loads(raw["metadata"]["annotations"][_APPLIED])["spec"])
    blocks = [(key, applied | stored) for key in IN_THE_SPEC]
    for key, parent in IN_ENTRIES.items():
        entries = _entries(stored, parent)
        pairs = zip(_entries(applied, parent), entries, strict=False)
        blocks += [(key, entry) for entry in (*entries, *(read | kept for read, kept in pairs))]
    for key, block in blocks:
        if block.get(key, ...) is None:
            raise ConfigError(complaint(key))


def _entries(spec: Json, key: str) -> list[Json]:
    listed = spec.get(key)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
