"""Strategies that damage a realistic input in a few places."""

import json
import math
import re
from copy import deepcopy
from dataclasses import dataclass

from hypothesis import strategies as st

_ODD_WORDS = (
    *("", " ", "\0", "\n", "\r", "\t", "\x1b[2J", "\x85", "\u2028", "\u202e", "\ufeff", "😀", "İ"),
    *("²", "٣", "-1", "0", "1e999", "NaN", "Infinity", "null", "9" * 20, "9" * 400, "9" * 5000),
    *("{", "}", "{0}", "%s", "[", "(", ")", '"', "'", "\\", "/", "..", "|", "#", "=", "<", "&"),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00+23:59"),
    *("8999-12-31T23:59:59Z", "1971-01-01T00:00:00Z", "2026-02-30T00:00:00Z", "3650d", "0s"),
)
_SURROGATES = ("\ud800", "a\udfff")
_NUMBERS = (0, -1, 2**31, 2**53, 2**63, 10**30, 10**400)
_OTHERS = (None, True, False, [], {}, [None], {"": {}}, 0.5, 1e308, math.nan, math.inf, -math.inf)
_PIECE = re.compile(r"\w+|\W")
_LONG = 60_000


@dataclass(frozen=True)
class Raw:
    """JSON that Python cannot write: `before` and `after`, each so many times."""

    before: str
    times: int
    after: str = ""


_UNWRITABLE = st.one_of(
    st.just(Raw("9", 5000)),
    # Python's own limit lies somewhere among these depths.
    st.builds(Raw, st.just("["), st.sampled_from([300, 900, 1500, 3000, 20_000]), st.just("]")),
)


def to_json(value):
    text = json.dumps(
        value, default=lambda raw: f"<raw>{raw.before * raw.times}{raw.after * raw.times}</raw>"
    )
    return re.sub(r'"<raw>([][9]+)</raw>"', r"\1", text)


def odd_text(*, surrogates=False):
    """Only JSON can carry half of a character."""
    return st.sampled_from(_ODD_WORDS + _SURROGATES * surrogates) | st.text(max_size=8)


def garbled(text, *, surrogates=False):
    return _edited(text, surrogates) | _stuttered(text)


@st.composite
def _stuttered(draw, text):
    """A long repeat that never comes to its end is what makes a regular expression slow."""
    pieces = _PIECE.findall(text[:2000])
    start = draw(st.integers(0, len(pieces)))
    part = "".join(pieces[start : start + draw(st.integers(1, 4))]) or " "
    rest = "".join(pieces[start:]) * draw(st.booleans())
    return "".join(pieces[:start]) + part * (_LONG // len(part)) + rest


@st.composite
def _edited(draw, text, surrogates):
    """Words are replaced, added, dropped or cut off."""
    pieces, odd = _PIECE.findall(text), odd_text(surrogates=surrogates)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(pieces)))
        end = start + draw(st.integers(1, 4))
        match draw(st.sampled_from(["replace", "add", "drop", "cut"])):
            case "replace":
                pieces[start : start + 1] = [draw(odd)]
            case "add":
                pieces.insert(start, draw(odd))
            case "drop":
                del pieces[start:end]
            case "cut":
                del pieces[start:]
    return "".join(pieces)


def _places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from _places(value[key])


@st.composite
def mutated(draw, seed):
    """Any JSON: values change their type, and keys come and go."""
    root = [deepcopy(seed)]
    for _ in range(draw(st.integers(1, 3))):
        places = [*_places(root)]
        parent, key = places[draw(st.integers(0, len(places) - 1)) - 1]
        old, odd = parent[key], odd_text(surrogates=True)
        match draw(st.sampled_from(["text", "garble", "other", "raw", "drop", "rename"])):
            case "garble" if isinstance(old, str):
                parent[key] = draw(garbled(old, surrogates=True))
            case "other":
                parent[key] = deepcopy(draw(st.sampled_from(_NUMBERS + _OTHERS)))
            case "raw":
                parent[key] = draw(_UNWRITABLE)
            case "drop" if parent is not root:
                del parent[key]
            case "rename" if isinstance(parent, dict):
                parent[draw(odd)] = parent.pop(key)
            case _:
                parent[key] = draw(odd)
    return root[0]


@st.composite
def refilled(draw, seed, keep=()):
    """What Kubernetes lets through: each value keeps its type. Those under `keep` stay."""
    value = deepcopy(seed)
    leaves = [
        (p, key) for p, key in _places(value) if type(p[key]) in (str, int) and key not in keep
    ]
    for _ in range(draw(st.integers(1, 3))):
        parent, key = leaves[draw(st.integers(0, len(leaves) - 1))]
        is_text = isinstance(parent[key], str)
        parent[key] = draw(
            odd_text() | garbled(parent[key]) if is_text else st.sampled_from(_NUMBERS)
        )
    return value


def damaged_json(seed):
    """As text, which may be no JSON at all."""
    return mutated(seed).map(to_json) | garbled(json.dumps(seed))
