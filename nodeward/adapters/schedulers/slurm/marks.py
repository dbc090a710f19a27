"""The marks are kept twice, in a node's Comment and in its Extra, beside what others keep there.

A person may replace the Comment, and `slurmd --extra` replaces Extra at each boot.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from nodeward.adapters.schedulers.batch.marks import Marks, read_marks

OURS = "nodeward:"
_IN_COMMENT = re.compile(rf' ?{OURS}(\{{".*\}})')
# With `extra_constraints`, Extra must be JSON. The second key keeps an Extra that was no object.
_KEY, _BEFORE = "nodeward", "nodeward.before"


@dataclass(frozen=True, slots=True)
class Found:
    marks: Marks
    # Why the marks cannot be read.
    problem: str
    # The two fields without the marks.
    comment: str
    extra: str


def find_marks(comment: str, extra: str) -> Found:
    in_comment, comment = _IN_COMMENT.search(comment), _IN_COMMENT.sub("", comment).strip()
    if extra.startswith(OURS):
        # The first release took the whole field, and kept its value in the hold.
        marks, problem = read_marks(extra.removeprefix(OURS))
        before = marks.hold.restore.get("Extra") if marks.hold else ""
        return Found(marks, problem, comment, before or "")
    keys, in_extra = _as_object(extra), ""
    if _KEY in keys:
        in_extra = json.dumps(keys.pop(_KEY))
        extra = str(keys.get(_BEFORE, json.dumps(keys, ensure_ascii=False) if keys else ""))
    return Found(*read_marks(in_comment[1] if in_comment else in_extra), comment, extra)


def with_marks(marks: Marks, comment: str, extra: str) -> dict[str, str]:
    """The two fields, given what others keep in them."""
    if marks.hold:
        keys = _as_object(extra) or ({_BEFORE: extra} if extra else {})
        extra = json.dumps({**keys, _KEY: json.loads(str(marks))}, ensure_ascii=False)
    return {"Comment": f"{comment} {OURS}{marks}".lstrip(), "Extra": extra}


def _as_object(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
