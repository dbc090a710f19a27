"""The part of a record that reports add up, in a form that reads several times as fast as its body.

Stored rows have this form, so a change to it needs a migration.
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from nodeward.model.audit import Action
from nodeward.model.records import Record, Wait

_ACTIONS = {action.value: action for action in Action}


def summary_of(body: Mapping[str, Any]) -> str:
    """`body` is a record as plain JSON, of this release or an earlier one."""
    plain = ("node", "incident", "opened_at", "cordoned_at", "ended_at", "cards", "gpus")
    waits = [[wait["limit"], wait["since"], wait["until"]] for wait in body["waits"]]
    kind = [body.get("pool", ""), body.get("model", ""), body["faults"], body["done"]]
    row = [*map(body.get, plain), waits, body.get("in_storm", False), json.dumps(kind)]
    return json.dumps(row, separators=(",", ":"))


def read_summaries(cluster: str, summaries: str) -> list[Record]:
    """Records of one kind share their `faults` and `done`, so do not change them."""
    kinds: dict[str, tuple[str, str, list[str], dict[Action, int]]] = {}
    records = []
    for row in _parse(summaries):
        node, incident, opened, cordoned, ended, cards, gpus, waits, in_storm, kind = row
        if kind not in kinds:
            pool, model, faults, done = json.loads(kind)
            known = {_ACTIONS[action]: n for action, n in done.items() if action in _ACTIONS}
            kinds[kind] = pool, model, faults, known
        pool, model, faults, done = kinds[kind]
        waits = waits and [Wait(*wait) for wait in waits]
        records.append(
            Record(
                cluster, node, incident, faults, opened, cordoned, ended, cards, gpus, done, waits,
                0, pool, model, in_storm,
            )
        )  # fmt: skip
    return records


def _parse(text: str) -> Any:
    try:
        return from_json(text, cache_strings=False)
    except ValueError:
        # The faster parser refuses half of a surrogate pair, which outside text may have.
        return json.loads(text)
