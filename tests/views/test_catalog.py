"""Every reason that the source makes has words, and no words are left over."""

import ast
from pathlib import Path
from string import Formatter

import nodeward
from nodeward.views.catalog import ANSWERS, EVENTS, SENTENCES, TITLES, WAITS
from nodeward.views.sentences import FIELDS

ROOT = Path(nodeward.__file__).parent
NODES = [
    (f"{file.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node)
    for file in ROOT.rglob("*.py")
    if "migrations" not in file.relative_to(ROOT).parts
    for node in ast.walk(ast.parse(file.read_text()))
    if isinstance(node, ast.Call | ast.Compare | ast.Assign)
]
REASONS = [
    (place, node)
    for place, node in NODES
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Reason"
    if place.partition(":")[0] != "model/reasons.py"
]
CODES = {*SENTENCES, *TITLES}


class Reads(dict):
    """Notes which parameters a field is written from."""

    def __missing__(self, key):
        self[key] = [] if key in ("steps", "jobs", "shared", "faults", "finishing", "work") else 1
        return self[key]


def strings(node):
    constants = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def needs(code):
    needed = Reads()
    for template in (SENTENCES.get(code, ""), TITLES.get(code, "")):
        for _, name, _, _ in Formatter().parse(template):
            if name and name not in ("because", "cause", "fleet", "title"):
                FIELDS[name](needed) if name in FIELDS else needed[name]
    return {*needed}


def test_each_reason_has_a_template_and_supplies_its_parameters():
    wrong = []
    for place, call in REASONS:
        given = {keyword.arg for keyword in call.keywords}
        for code in strings(call.args[0]) or ["no literal code"]:
            # `**params` cannot be read from the source.
            lacking = set() if None in given else needs(code) - given
            if code not in CODES or lacking:
                wrong.append((place, code, lacking))
    assert not wrong


def test_each_template_is_used_and_defined_once():
    assert {code for _, call in REASONS for code in strings(call.args[0])} == CODES
    assert len(SENTENCES) == len(WAITS) + len(EVENTS) + len(ANSWERS)
    assert all(code.isalnum() for code in CODES)


def test_each_code_that_is_compared_or_listed_exists():
    compared, constants = set(), {"_GATES"}
    for _, node in NODES:
        if isinstance(node, ast.Compare) and getattr(node.left, "attr", "") == "code":
            compared |= strings(node)
            constants |= {other.id for other in node.comparators if isinstance(other, ast.Name)}
    listed = {
        string
        for _, node in NODES
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in constants
        for string in strings(node.value)
        if string[:1].isupper()
    }
    assert {"SpendUnknown"} < compared and {"NoFreeSlot", "BreakerAlarm", "PoolPaused"} < listed
    assert compared | listed <= CODES
