"""Pieces of PromQL that the rules share.

A rule costs what it selects: each selector reads all its series, whatever is done with them next.
So select a reading once, and record the few series that are abnormal for other rules to join.
Each operator then costs what it is given. So filter first, and join the few series before the many.
"""

from collections.abc import Iterable
from typing import Any

Rule = dict[str, Any]

NODE_NAMES = ("node", "kubernetes_node", "Hostname", "hostname")
NODE = ", ".join(("cluster", *NODE_NAMES))


def record(name: str, expr: str) -> Rule:
    return {"record": name, "expr": expr}


def either(*expressions: str) -> str:
    return "\nor ".join(expressions)


def any_name(metrics: Iterable[str], *matchers: str) -> str:
    return "{" + ", ".join((f'__name__=~"{"|".join(metrics)}"', *matchers)) + "}"


def keeps_rising(series: str, per_minute: int, seconds: float) -> str:
    """One burst is one change. One wrong sample cancels itself in delta(), as not in rate()."""
    window = f"{series}[{seconds:.0f}s]"
    return f"delta({window}) > {per_minute * seconds / 60:.15g} and changes({window}) > 1"


def wait_for_a_rate(confirm_for: float) -> float:
    """One burst of errors keeps a rate high for a whole window, so the alert waits longer."""
    return 2 * confirm_for


def with_host(expression: str, *others: str) -> str:
    """Adds `host`: the first of the labels that name the node, or of `others`, with no port."""
    names = ", ".join(f'"{name}"' for name in (*NODE_NAMES, *others))
    joined = f'label_join({expression}, "host", " ", {names})'
    return f'label_replace({joined}, "host", "$1", "host", " *([^ ]*?)(:[0-9]+)?( .*)?")'
